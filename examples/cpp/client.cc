// Streams a tensor to standard output, checks its header and every offset, and resumes a broken stream.
//
// With Debian's libgrpc++-dev, libprotobuf-dev, protobuf-compiler-grpc and pkg-config installed:
//
//   make && build/client [ADDRESS [ROWS [SEED]]] > tensor.bin

#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <optional>
#include <string>
#include <thread>

#include "tensorgen/v1/tensor_service.grpc.pb.h"

namespace pb = tensorgen::v1;

namespace {

constexpr char kServiceConfig[] =
#include "service_config.inc"
    ;

// How long to wait for a server that is unavailable.
constexpr std::chrono::minutes kPatience{2};

grpc::Status Wrong(const std::string& problem) { return {grpc::StatusCode::DATA_LOSS, problem}; }

// Returns whether the header describes the tensor that the request asks for.
bool Describes(const pb::TensorHeader& header, const pb::UniformRequest& request) {
  return std::equal(header.shape().begin(), header.shape().end(), request.shape().begin(), request.shape().end()) &&
         header.dtype() == request.dtype() && header.profile() == request.profile() &&
         header.stream() == request.stream() && (!request.has_seed() || header.seed() == request.seed());
}

// Checks one message, and writes its data. It updates the request, so that a retry resumes.
grpc::Status Take(const pb::UniformResponse& message, std::optional<pb::TensorHeader>& header,
                  pb::UniformRequest& request, std::ostream& out) {
  if (!header) {
    if (!message.has_header()) return Wrong("the first message has no header");
    header = message.header();
    if (!Describes(*header, request)) return Wrong("the answer is another tensor: " + header->ShortDebugString());
    request.set_seed(header->seed());  // the server draws one if the request had none
  }
  if (message.offset() != request.offset()) {
    return Wrong("got offset " + std::to_string(message.offset()) + " where " + std::to_string(request.offset()) +
                 " was due");
  }
  if (!out.write(message.data().data(), message.data().size()).flush()) return Wrong("cannot write the output");
  request.set_offset(request.offset() + message.data().size());
  return grpc::Status::OK;
}

// Writes the bytes from request.offset() on.
grpc::Status Attempt(pb::TensorService::Stub& stub, pb::UniformRequest& request, std::ostream& out) {
  grpc::ClientContext context;
  const auto stream = stub.Uniform(&context, request);
  std::optional<pb::TensorHeader> header;
  for (pb::UniformResponse message; stream->Read(&message);) {
    if (const grpc::Status status = Take(message, header, request, out); !status.ok()) {
      context.TryCancel();
      stream->Finish();
      return status;
    }
  }
  if (const grpc::Status status = stream->Finish(); !status.ok()) return status;
  if (!header || request.offset() != header->total_bytes()) {
    return Wrong("got " + std::to_string(request.offset()) + " of " +
                 std::to_string(header ? header->total_bytes() : 0) + " bytes");
  }
  return grpc::Status::OK;
}

// Tries again for as long as the server is unavailable, until kPatience has passed without a byte.
grpc::Status Fetch(pb::TensorService::Stub& stub, pb::UniformRequest request, std::ostream& out) {
  using Clock = std::chrono::steady_clock;
  for (auto deadline = Clock::now() + kPatience;; std::this_thread::sleep_for(std::chrono::milliseconds(500))) {
    const auto before = request.offset();
    const grpc::Status status = Attempt(stub, request, out);
    if (request.offset() > before) deadline = Clock::now() + kPatience;
    if (status.error_code() != grpc::StatusCode::UNAVAILABLE || Clock::now() > deadline) return status;
    std::cerr << "resuming at byte " << request.offset() << " after: " << status.error_message() << "\n";
  }
}

}  // namespace

int main(int argc, char** argv) {
  grpc::ChannelArguments arguments;
  arguments.SetServiceConfigJSON(kServiceConfig);
  const auto stub = pb::TensorService::NewStub(
      grpc::CreateCustomChannel(argc > 1 ? argv[1] : "localhost:50051", grpc::InsecureChannelCredentials(), arguments));

  pb::UniformRequest request;
  request.add_shape(argc > 2 ? std::stoll(argv[2]) : 1500);
  request.add_shape(1000);
  request.set_seed(argc > 3 ? std::stoull(argv[3]) : 42);
  request.set_dtype(pb::DTYPE_FLOAT32);
  request.set_profile(pb::PROFILE_NATIVE);

  const grpc::Status status = Fetch(*stub, request, std::cout);
  if (!status.ok()) std::cerr << status.error_message() << "\n";
  return status.ok() ? 0 : 1;
}
