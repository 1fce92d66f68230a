#!/usr/bin/env bash
# Regenerates the committed stubs. Stubs refuse a runtime older than their generator, so the generator is old on
# purpose. It has wheels for Python 3.10 to 3.12.
set -euo pipefail
cd "$(dirname "$0")/.."
tools=.tools/protoc
if [ ! -x "$tools/bin/protoc-gen-mypy" ]; then
  "${PYTHON:-python3}" -m venv "$tools"
  "$tools/bin/pip" install --quiet grpcio-tools==1.62.3 protobuf==4.25.8 mypy-protobuf==3.6.0 'setuptools<80'
fi
PATH="$PWD/$tools/bin:$PATH" python -m grpc_tools.protoc -I protos \
  --python_out=client --grpc_python_out=client --mypy_out=quiet:client --mypy_grpc_out=quiet:client \
  protos/tensorgen/v1/*.proto
