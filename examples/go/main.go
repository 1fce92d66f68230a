// Streams a tensor to standard output, checks its header and every offset, and resumes a broken stream.
//
// With protoc, protoc-gen-go and protoc-gen-go-grpc installed:
//
//	go generate main.go && go mod tidy && go run . -rows 1500 -seed 42 > tensor.bin
package main

//go:generate protoc -I ../../protos --go_out=module=tensorgen:. --go-grpc_out=module=tensorgen:. tensorgen/v1/tensor_service.proto
//go:generate cp ../../protos/service_config.json .

import (
	"context"
	_ "embed"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"reflect"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "tensorgen/v1"
)

// The retry policy. Debian 12's gRPC follows it only with GRPC_GO_RETRY=on.
//
//go:embed service_config.json
var serviceConfig string

// describes reports whether the header is that of the tensor that the request asks for.
func describes(header *pb.TensorHeader, request *pb.UniformRequest) bool {
	return reflect.DeepEqual(header.Shape, request.Shape) && header.Dtype == request.Dtype &&
		header.Profile == request.Profile && header.GetStream() == request.Stream &&
		(request.Seed == nil || header.GetSeed() == *request.Seed)
}

// attempt writes the bytes from request.Offset on, and updates the request so that a retry resumes.
func attempt(client pb.TensorServiceClient, request *pb.UniformRequest, out io.Writer) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	stream, err := client.Uniform(ctx, request)
	if err != nil {
		return err
	}
	var header *pb.TensorHeader
	for {
		message, err := stream.Recv()
		if err == io.EOF {
			break
		} else if err != nil {
			return err
		}
		if header == nil {
			if header = message.Header; header == nil {
				return fmt.Errorf("the first message has no header")
			}
			if !describes(header, request) {
				return fmt.Errorf("the answer is another tensor: %v", header)
			}
			request.Seed = header.Seed // the server draws one if the request had none
		}
		if message.Offset != request.Offset {
			return fmt.Errorf("got offset %d where %d was due", message.Offset, request.Offset)
		}
		if _, err := out.Write(message.Data); err != nil {
			return err
		}
		request.Offset += int64(len(message.Data))
	}
	if header == nil || request.Offset != header.TotalBytes {
		return fmt.Errorf("got %d of %d bytes", request.Offset, header.GetTotalBytes())
	}
	return nil
}

// fetch tries again for as long as the server is unavailable, until `patience` has passed without a byte.
func fetch(client pb.TensorServiceClient, request *pb.UniformRequest, out io.Writer, patience time.Duration) error {
	deadline := time.Now().Add(patience)
	for {
		before := request.Offset
		err := attempt(client, request, out)
		if request.Offset > before {
			deadline = time.Now().Add(patience)
		}
		if status.Code(err) != codes.Unavailable || time.Now().After(deadline) {
			return err
		}
		log.Printf("resuming at byte %d after: %v", request.Offset, err)
		time.Sleep(500 * time.Millisecond)
	}
}

func main() {
	address := flag.String("server", "localhost:50051", "the server's address")
	rows := flag.Int64("rows", 1500, "rows of 1,000 float32 values")
	seed := flag.Uint64("seed", 42, "the seed")
	patience := flag.Duration("patience", 2*time.Minute, "how long to wait for a server that is away")
	flag.Parse()

	// Dial and WithInsecure are deprecated, but unlike their successors they exist in Debian 12's gRPC too.
	connection, err := grpc.Dial(*address, grpc.WithInsecure(), grpc.WithDefaultServiceConfig(serviceConfig))
	if err != nil {
		log.Fatal(err)
	}
	defer connection.Close()
	request := &pb.UniformRequest{
		Shape:   []int64{*rows, 1000},
		Seed:    seed,
		Dtype:   pb.Dtype_DTYPE_FLOAT32,
		Profile: pb.Profile_PROFILE_NATIVE,
	}
	if err := fetch(pb.NewTensorServiceClient(connection), request, os.Stdout, *patience); err != nil {
		log.Fatal(err)
	}
}
