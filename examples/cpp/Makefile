PROTOS := ../../protos
BUILD ?= build
CONTRACT := tensorgen/v1/tensor_service
CXXFLAGS += -std=c++17 -Wall -I$(BUILD) $(shell pkg-config --cflags grpc++ protobuf)

$(BUILD)/client: $(BUILD)/client.o $(BUILD)/$(CONTRACT).pb.o $(BUILD)/$(CONTRACT).grpc.pb.o
	$(CXX) -o $@ $^ $(shell pkg-config --libs grpc++ protobuf)

$(BUILD)/client.o: client.cc $(BUILD)/$(CONTRACT).pb.cc $(BUILD)/service_config.inc
	$(CXX) $(CXXFLAGS) -c -o $@ $<

$(BUILD)/$(CONTRACT).pb.cc $(BUILD)/$(CONTRACT).grpc.pb.cc &: $(PROTOS)/$(CONTRACT).proto
	mkdir -p $(BUILD)
	protoc -I $(PROTOS) --cpp_out=$(BUILD) --grpc_out=$(BUILD) --plugin=protoc-gen-grpc=$$(command -v grpc_cpp_plugin) $<

$(BUILD)/service_config.inc: $(PROTOS)/service_config.json
	mkdir -p $(BUILD)
	{ echo 'R"json('; cat $<; echo ')json"'; } > $@
