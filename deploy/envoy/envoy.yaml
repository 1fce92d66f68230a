# Envoy in front of the replicas that the DNS name `tensorgen` resolves to: gRPC on port 50051, and HTTP on 8080.
#
# Port 50051 also takes the gRPC methods as JSON, such as POST /tensorgen.v1.TensorService/Fetch. For that, run:
#   protoc -I protos --descriptor_set_out=/etc/envoy/tensorgen.pb tensorgen/v1/tensor_service.proto
static_resources:
  listeners:
    - name: grpc
      address: {socket_address: {address: 0.0.0.0, port_value: 50051}}
      # The transcoder holds a whole message, and 2 MiB of data is 2.7 MiB as base64.
      per_connection_buffer_limit_bytes: 16777216
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: grpc
                stream_idle_timeout: 600s  # the server's --stall-timeout
                http2_protocol_options: &windows
                  initial_stream_window_size: 4194304
                  initial_connection_window_size: 67108864
                route_config:
                  virtual_hosts:
                    - name: all
                      domains: ["*"]
                      routes:
                        - match: {prefix: /}
                          route:
                            cluster: grpc
                            timeout: 0s  # the default ends every stream after 15 s
                            retry_policy: &retries  # every call is safe to repeat
                              retry_on: connect-failure,refused-stream,reset
                              num_retries: 3
                http_filters:
                  - name: envoy.filters.http.grpc_json_transcoder
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.grpc_json_transcoder.v3.GrpcJsonTranscoder
                      proto_descriptor: /etc/envoy/tensorgen.pb
                      services: [tensorgen.v1.TensorService]
                      auto_mapping: true
                  - &router
                    name: envoy.filters.http.router
                    typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
    - name: http
      address: {socket_address: {address: 0.0.0.0, port_value: 8080}}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: http
                stream_idle_timeout: 600s
                route_config:
                  virtual_hosts:
                    - name: all
                      domains: ["*"]
                      routes:
                        - match: {prefix: /}
                          route: {cluster: http, timeout: 0s, retry_policy: *retries}
                http_filters: [*router]
  clusters:
    - name: grpc
      type: STRICT_DNS
      dns_lookup_family: V4_PREFERRED
      connect_timeout: 2s
      per_connection_buffer_limit_bytes: 16777216
      # The defaults refuse the 1,025th call. The servers bound their own queues.
      circuit_breakers: &breakers
        thresholds: [{max_connections: 65536, max_pending_requests: 65536, max_requests: 65536, max_retries: 1024}]
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http2_protocol_options: *windows}
      health_checks:
        - {grpc_health_check: {}, interval: 2s, no_traffic_interval: 2s, timeout: 4s, unhealthy_threshold: 1, healthy_threshold: 1}
      load_assignment:
        cluster_name: grpc
        endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: tensorgen, port_value: 50051}}}}]}]
    - name: http
      type: STRICT_DNS
      dns_lookup_family: V4_PREFERRED
      connect_timeout: 2s
      circuit_breakers: *breakers
      health_checks:
        - {http_health_check: {path: /readyz}, interval: 2s, no_traffic_interval: 2s, timeout: 4s, unhealthy_threshold: 1, healthy_threshold: 1}
      load_assignment:
        cluster_name: http
        endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: tensorgen, port_value: 8080}}}}]}]
