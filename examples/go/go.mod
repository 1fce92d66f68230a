module tensorgen

go 1.19
