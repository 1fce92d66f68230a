// Fetches a tensor of several chunks with nothing but the .proto. Usage: npm install && node client.js [ADDRESS]
import { createHash } from "node:crypto";
import { fileURLToPath } from "node:url";
import grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";

const proto = fileURLToPath(new URL("../../protos/tensorgen/v1/tensor_service.proto", import.meta.url));
const { TensorService } = grpc.loadPackageDefinition(loadSync(proto)).tensorgen.v1;
const client = new TensorService(process.argv[2] ?? "localhost:50051", grpc.credentials.createInsecure());

let bytes;
let received = 0;
for await (const { header, offset = 0, data = Buffer.alloc(0) } of client.uniform({ shape: [1500, 1000], seed: 42 })) {
  bytes ??= Buffer.alloc(Number(header.totalBytes ?? 0));
  if (Number(offset) !== received) throw new Error(`got offset ${offset} where ${received} was due`);
  received += data.copy(bytes, received);
}
if (received !== bytes.length) throw new Error(`got ${received} of ${bytes.length} bytes`);
client.close();

console.log(new Float32Array(bytes.buffer, bytes.byteOffset, 4));
console.log("sha256", createHash("sha256").update(bytes).digest("hex"));
