apiVersion: v2
name: tensorgen
description: A gRPC service that generates tensors.
type: application
version: 0.2.0
appVersion: "0.2.0"
kubeVersion: ">=1.27.0-0"
