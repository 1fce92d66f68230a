// Fetches a tensor of several chunks. Usage: npm install && node client.js [ADDRESS]
import { createHash } from "node:crypto";
import { connect, fetchTensor } from "./tensors.js";

const client = connect(process.argv[2] ?? "localhost:50051");
const request = { shape: [1500, 1000], seed: 42, dtype: "DTYPE_FLOAT32", profile: "PROFILE_NATIVE" };
const { bytes } = await fetchTensor(client, "uniform", request, request.shape);
client.close();

console.log(new Float32Array(bytes.buffer, 0, 4));
console.log("sha256", createHash("sha256").update(bytes).digest("hex"));
