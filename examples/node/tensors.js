// A client for Node.js, made from the .proto alone. It checks that the answer is the tensor that was meant, and resumes.
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";

const protos = (name) => fileURLToPath(new URL(`../../protos/${name}`, import.meta.url));
// 64-bit integers come as strings, since a number would round them.
const options = { longs: String, enums: String, defaults: true };
const { TensorService } = grpc.loadPackageDefinition(loadSync(protos("tensorgen/v1/tensor_service.proto"), options)).tensorgen.v1;

export function connect(address) {
  const serviceConfig = readFileSync(protos("service_config.json"), "utf8");
  return new TensorService(address, grpc.credentials.createInsecure(), { "grpc.service_config": serviceConfig });
}

// Calls a streaming method, such as "uniform", and returns the header and the bytes. `shape` is that of the result.
// The bytes are a copy with a buffer of their own. A message's data may start at any byte, which no Float32Array can.
export async function fetchTensor(client, method, request, shape, patienceMs = 120_000) {
  const sent = client[method].requestDeserialize(client[method].requestSerialize(request));
  checkFields(request, sent);
  let header;
  let bytes;
  let received = 0;
  let deadline = Date.now() + patienceMs;
  for (;;) {
    const call = client[method]({ ...request, seed: header?.seed ?? request.seed, offset: received });
    try {
      for await (const message of call) {
        header = message.header ?? header;
        if (!header) throw new Error("the first message has no header");
        if (message.header) checkHeader(header, request, shape);
        if (Number(message.offset) !== received) throw new Error(`got offset ${message.offset} where ${received} was due`);
        bytes ??= new Uint8Array(Number(header.totalBytes));
        bytes.set(message.data, received);
        received += message.data.length;
        deadline = Date.now() + patienceMs;
      }
      break;
    } catch (error) {
      call.cancel();
      if (error.code !== grpc.status.UNAVAILABLE || Date.now() > deadline) throw error;
      console.error(`resuming at byte ${received} after: ${error.message}`);
      await sleep(500);
    }
  }
  if (received !== bytes?.length) throw new Error(`got ${received} of ${bytes?.length ?? 0} bytes`);
  return { header, bytes };
}

// The loader drops a field that the contract lacks, such as `select` for `selection`, before the server could refuse it.
function checkFields(meant, sent, path = "") {
  for (const [key, value] of Object.entries(meant)) {
    if (value == null) continue;
    if (sent?.[key] == null) throw new Error(`the request has no field ${path}${key}; names are in camelCase`);
    if (typeof value === "object" && !ArrayBuffer.isView(value)) checkFields(value, sent[key], `${path}${key}.`);
  }
}

// It also turns a value of the wrong kind into 0: "torch-exact" for "PROFILE_TORCH_EXACT", or a name given as `stream`.
function checkHeader(header, request, shape) {
  const meant = {
    shape,
    dtype: request.dtype ?? header.dtype,
    profile: request.profile ?? "PROFILE_NATIVE",
    seed: request.seed ?? header.seed,
    stream: request.streamName == null ? (request.stream ?? (header.seed && 0)) : streamNamed(request.streamName),
  };
  for (const [key, value] of Object.entries(meant)) {
    if (String(header[key]) !== String(value)) throw new Error(`the answer's ${key} is ${header[key]}, and not ${value}`);
  }
}

function streamNamed(name) {
  return createHash("sha256").update(`tensorgen/1/stream/${name}`).digest().readBigUInt64LE();
}
