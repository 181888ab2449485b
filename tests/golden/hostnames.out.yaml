problems: []
status:
  Gateway hostnames/edge: Accepted=True (Accepted), Programmed=True (Programmed), ResolvedRefs=True (ResolvedRefs)
  listener any: 2 routes, Accepted=True (Accepted), Conflicted=False (NoConflicts), ResolvedRefs=True
    (ResolvedRefs), Programmed=True (Programmed)
  listener shop: 2 routes, Accepted=True (Accepted), Conflicted=False (NoConflicts), ResolvedRefs=True
    (ResolvedRefs), Programmed=True (Programmed)
  HTTPRoute hostnames/outer: Accepted=True (Accepted), ResolvedRefs=True (ResolvedRefs)
  HTTPRoute hostnames/pay: Accepted=True (Accepted), ResolvedRefs=True (ResolvedRefs)
  HTTPRoute hostnames/wide: Accepted=True (Accepted), ResolvedRefs=True (ResolvedRefs)
backups:
  http/hostnames/web:80: []
routes:
- name: hostnames/edge/10080
  virtualHosts:
  - name: '*'
    domains:
    - '*'
    includeIsTimeoutRetryHeader: true
    requestBodyBufferLimit: 1048576
  - name: '*.shop.test'
    domains:
    - '*.shop.test'
    routes:
    - name: httproute/hostnames/wide
      match:
        prefix: /
      route:
        cluster: http/hostnames/web:80
        timeout: 0s
    retryPolicy: &id001
      retryOn: connect-failure,refused-stream,reset-before-request
      numRetries: 7
      perTryTimeout: 15s
      retryPriority:
        name: envoy.retry_priorities.previous_priorities
        typedConfig:
          '@type': type.googleapis.com/envoy.extensions.retry.priority.previous_priorities.v3.PreviousPrioritiesConfig
          updateFrequency: 1
      retryHostPredicate:
      - name: envoy.retry_host_predicates.previous_hosts
        typedConfig:
          '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
      hostSelectionRetryMaxAttempts: '16'
      retryBackOff:
        baseInterval: 0.005s
    includeIsTimeoutRetryHeader: true
    requestBodyBufferLimit: 1048576
  - name: blog.test
    domains:
    - blog.test
    routes:
    - name: httproute/hostnames/outer
      match:
        prefix: /
      route:
        cluster: http/hostnames/web:80
        timeout: 0s
    retryPolicy: *id001
    includeIsTimeoutRetryHeader: true
    requestBodyBufferLimit: 1048576
  - name: pay.shop.test
    domains:
    - pay.shop.test
    routes:
    - name: httproute/hostnames/pay
      match:
        pathSeparatedPrefix: /cards
      route:
        cluster: http/hostnames/web:80
        timeout: 0s
    - name: httproute/hostnames/wide
      match:
        prefix: /
      route:
        cluster: http/hostnames/web:80
        timeout: 0s
    retryPolicy: *id001
    includeIsTimeoutRetryHeader: true
    requestBodyBufferLimit: 1048576
  responseHeadersToRemove:
  - endpoint-load-metrics
  ignorePortInHostMatching: true
listeners:
- name: hostnames/edge/10080
  address:
    socketAddress:
      address: 0.0.0.0
      portValue: 10080
  filterChains:
  - filters:
    - name: envoy.filters.network.http_connection_manager
      typedConfig:
        '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
        statPrefix: http_10080
        rds:
          configSource:
            ads: {}
            resourceApiVersion: V3
          routeConfigName: hostnames/edge/10080
        httpFilters:
        - name: sampling_rate
          typedConfig:
            '@type': type.googleapis.com/envoy.extensions.filters.http.local_ratelimit.v3.LocalRateLimit
            statPrefix: sampling
            tokenBucket:
              maxTokens: 5000
              tokensPerFill: 25
              fillInterval: 1s
            filterEnabled:
              defaultValue:
                numerator: 100
            requestHeadersToAddWhenNotEnforced:
            - header:
                key: x-zonewise-busy
                value: '1'
        - name: sampling_mark
          typedConfig:
            '@type': type.googleapis.com/envoy.extensions.filters.http.header_to_metadata.v3.Config
            requestRules:
            - header: x-zonewise-busy
              onHeaderPresent:
                metadataNamespace: zonewise.busy
                key: b
                value: '1'
              remove: true
        - name: zonewise.gateway.sources
          typedConfig:
            '@type': type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC
          disabled: true
        - name: zonewise.route.sources
          typedConfig:
            '@type': type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC
          disabled: true
        - name: envoy.filters.http.cors
          typedConfig:
            '@type': type.googleapis.com/envoy.extensions.filters.http.cors.v3.Cors
        - name: zonewise.rate_limit
          configDiscovery:
            configSource:
              ads: {}
              resourceApiVersion: V3
            defaultConfig:
              '@type': type.googleapis.com/envoy.extensions.filters.http.local_ratelimit.v3.LocalRateLimit
              statPrefix: rate_limit
            applyDefaultConfigWithoutWarming: true
            typeUrls:
            - type.googleapis.com/envoy.extensions.filters.http.local_ratelimit.v3.LocalRateLimit
          disabled: true
        - name: zonewise.body_limit
          typedConfig:
            '@type': type.googleapis.com/envoy.extensions.common.matching.v3.ExtensionWithMatcher
            extensionConfig:
              name: composite
              typedConfig:
                '@type': type.googleapis.com/envoy.extensions.filters.http.composite.v3.Composite
          disabled: true
        - name: zonewise.body_limit.declared
          typedConfig:
            '@type': type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault
          disabled: true
        - name: zonewise.body_limit.buffer
          typedConfig:
            '@type': type.googleapis.com/envoy.extensions.common.matching.v3.ExtensionWithMatcher
            xdsMatcher:
              matcherList:
                matchers:
                - predicate:
                    singlePredicate:
                      input:
                        name: header
                        typedConfig:
                          '@type': type.googleapis.com/envoy.type.matcher.v3.HttpRequestHeaderMatchInput
                          headerName: content-length
                      valueMatch:
                        safeRegex:
                          googleRe2: {}
                          regex: .+
                  onMatch:
                    action:
                      name: skip
                      typedConfig:
                        '@type': type.googleapis.com/envoy.extensions.filters.common.matcher.action.v3.SkipFilter
                - predicate:
                    singlePredicate:
                      input:
                        name: header
                        typedConfig:
                          '@type': type.googleapis.com/envoy.type.matcher.v3.HttpRequestHeaderMatchInput
                          headerName: upgrade
                      valueMatch:
                        safeRegex:
                          googleRe2: {}
                          regex: .+
                  onMatch:
                    action:
                      name: skip
                      typedConfig:
                        '@type': type.googleapis.com/envoy.extensions.filters.common.matcher.action.v3.SkipFilter
            extensionConfig:
              name: zonewise.body_limit.buffer
              typedConfig:
                '@type': type.googleapis.com/envoy.extensions.filters.http.buffer.v3.Buffer
                maxRequestBytes: 1
          disabled: true
        - name: zonewise.brotli
          typedConfig:
            '@type': type.googleapis.com/envoy.extensions.filters.http.compressor.v3.Compressor
            compressorLibrary:
              name: Brotli
              typedConfig:
                '@type': type.googleapis.com/envoy.extensions.compression.brotli.compressor.v3.Brotli
            responseDirectionConfig:
              commonConfig: {}
          disabled: true
        - name: zonewise.zstd
          typedConfig:
            '@type': type.googleapis.com/envoy.extensions.filters.http.compressor.v3.Compressor
            compressorLibrary:
              name: Zstd
              typedConfig:
                '@type': type.googleapis.com/envoy.extensions.compression.zstd.compressor.v3.Zstd
            responseDirectionConfig:
              commonConfig: {}
          disabled: true
        - name: zonewise.gzip
          typedConfig:
            '@type': type.googleapis.com/envoy.extensions.filters.http.compressor.v3.Compressor
            compressorLibrary:
              name: Gzip
              typedConfig:
                '@type': type.googleapis.com/envoy.extensions.compression.gzip.compressor.v3.Gzip
                memoryLevel: 8
                windowBits: 15
            responseDirectionConfig:
              commonConfig: {}
          disabled: true
        - name: zonewise.gateway.authorization
          typedConfig:
            '@type': type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
            grpcService:
              envoyGrpc:
                clusterName: nowhere
            validateMutations: true
            allowedHeaders:
              patterns:
              - safeRegex:
                  regex: .*
          disabled: true
        - name: zonewise.gateway.authorization.headers
          typedConfig:
            '@type': type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutation
          disabled: true
        - name: zonewise.gateway.authorization.2
          typedConfig:
            '@type': type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
            grpcService:
              envoyGrpc:
                clusterName: nowhere
            validateMutations: true
            allowedHeaders:
              patterns:
              - safeRegex:
                  regex: .*
          disabled: true
        - name: zonewise.gateway.authorization.2.headers
          typedConfig:
            '@type': type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutation
          disabled: true
        - name: zonewise.gateway.authorization.3
          typedConfig:
            '@type': type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
            grpcService:
              envoyGrpc:
                clusterName: nowhere
            validateMutations: true
            allowedHeaders:
              patterns:
              - safeRegex:
                  regex: .*
          disabled: true
        - name: zonewise.gateway.authorization.3.headers
          typedConfig:
            '@type': type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutation
          disabled: true
        - name: zonewise.route.authorization
          typedConfig:
            '@type': type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
            grpcService:
              envoyGrpc:
                clusterName: nowhere
            validateMutations: true
            allowedHeaders:
              patterns:
              - safeRegex:
                  regex: .*
          disabled: true
        - name: zonewise.route.authorization.headers
          typedConfig:
            '@type': type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutation
          disabled: true
        - name: zonewise.route.authorization.2
          typedConfig:
            '@type': type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
            grpcService:
              envoyGrpc:
                clusterName: nowhere
            validateMutations: true
            allowedHeaders:
              patterns:
              - safeRegex:
                  regex: .*
          disabled: true
        - name: zonewise.route.authorization.2.headers
          typedConfig:
            '@type': type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutation
          disabled: true
        - name: zonewise.route.authorization.3
          typedConfig:
            '@type': type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
            grpcService:
              envoyGrpc:
                clusterName: nowhere
            validateMutations: true
            allowedHeaders:
              patterns:
              - safeRegex:
                  regex: .*
          disabled: true
        - name: zonewise.route.authorization.3.headers
          typedConfig:
            '@type': type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutation
          disabled: true
        - name: zonewise.gateway.processing
          typedConfig:
            '@type': type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor
            grpcService:
              envoyGrpc:
                clusterName: nowhere
            messageTimeout: 5s
            routeCacheAction: RETAIN
          disabled: true
        - name: zonewise.route.processing
          typedConfig:
            '@type': type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor
            grpcService:
              envoyGrpc:
                clusterName: nowhere
            messageTimeout: 5s
            routeCacheAction: RETAIN
          disabled: true
        - name: envoy.filters.http.stateful_session
          typedConfig:
            '@type': type.googleapis.com/envoy.extensions.filters.http.stateful_session.v3.StatefulSession
          disabled: true
        - name: idempotent_resets
          typedConfig:
            '@type': type.googleapis.com/envoy.extensions.common.matching.v3.ExtensionWithMatcher
            xdsMatcher:
              matcherList:
                matchers:
                - predicate:
                    notMatcher:
                      orMatcher:
                        predicate:
                        - singlePredicate:
                            input:
                              name: header
                              typedConfig:
                                '@type': type.googleapis.com/envoy.type.matcher.v3.HttpRequestHeaderMatchInput
                                headerName: :method
                            valueMatch:
                              exact: GET
                        - singlePredicate:
                            input:
                              name: header
                              typedConfig:
                                '@type': type.googleapis.com/envoy.type.matcher.v3.HttpRequestHeaderMatchInput
                                headerName: :method
                            valueMatch:
                              exact: HEAD
                        - singlePredicate:
                            input:
                              name: header
                              typedConfig:
                                '@type': type.googleapis.com/envoy.type.matcher.v3.HttpRequestHeaderMatchInput
                                headerName: :method
                            valueMatch:
                              exact: PUT
                        - singlePredicate:
                            input:
                              name: header
                              typedConfig:
                                '@type': type.googleapis.com/envoy.type.matcher.v3.HttpRequestHeaderMatchInput
                                headerName: :method
                            valueMatch:
                              exact: DELETE
                        - singlePredicate:
                            input:
                              name: header
                              typedConfig:
                                '@type': type.googleapis.com/envoy.type.matcher.v3.HttpRequestHeaderMatchInput
                                headerName: :method
                            valueMatch:
                              exact: OPTIONS
                        - singlePredicate:
                            input:
                              name: header
                              typedConfig:
                                '@type': type.googleapis.com/envoy.type.matcher.v3.HttpRequestHeaderMatchInput
                                headerName: :method
                            valueMatch:
                              exact: TRACE
                  onMatch:
                    action:
                      name: skip
                      typedConfig:
                        '@type': type.googleapis.com/envoy.extensions.filters.common.matcher.action.v3.SkipFilter
            extensionConfig:
              name: idempotent_resets
              typedConfig:
                '@type': type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutation
                mutations:
                  requestMutations:
                  - append:
                      header:
                        key: x-envoy-retry-on
                        value: reset
        - name: envoy.filters.http.router
          typedConfig:
            '@type': type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
            upstreamLog:
            - name: zonewise
              filter:
                responseFlagFilter:
                  flags:
                  - UF
              typedConfig:
                '@type': type.googleapis.com/envoy.extensions.access_loggers.grpc.v3.HttpGrpcAccessLogConfig
                commonConfig:
                  logName: zonewise
                  grpcService:
                    envoyGrpc:
                      clusterName: zonewise
                  transportApiVersion: V3
                  bufferFlushInterval: 2s
                  bufferSizeBytes: 65536
                  customTags:
                  - tag: c
                    value: '%UPSTREAM_CLUSTER_RAW%'
                additionalResponseHeadersToLog:
                - grpc-status
                additionalResponseTrailersToLog:
                - grpc-status
            upstreamHttpFilters:
            - name: no_retry_of_timeout
              typedConfig:
                '@type': type.googleapis.com/envoy.extensions.common.matching.v3.ExtensionWithMatcher
                xdsMatcher:
                  matcherList:
                    matchers:
                    - predicate:
                        notMatcher:
                          singlePredicate:
                            input:
                              name: header
                              typedConfig:
                                '@type': type.googleapis.com/envoy.type.matcher.v3.HttpRequestHeaderMatchInput
                                headerName: x-envoy-is-timeout-retry
                            valueMatch:
                              exact: 'true'
                      onMatch:
                        action:
                          name: skip
                          typedConfig:
                            '@type': type.googleapis.com/envoy.extensions.filters.common.matcher.action.v3.SkipFilter
                extensionConfig:
                  name: no_retry_of_timeout
                  typedConfig:
                    '@type': type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
                    defaultSourceCode:
                      inlineString: "\nfunction envoy_on_request(request)\n  request:respond({[\":status\"\
                        ] = \"504\"}, \"upstream request timeout\")\nend\n"
            - name: orca
              typedConfig:
                '@type': type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutation
                mutations:
                  responseMutations:
                  - append:
                      header:
                        key: endpoint-load-metrics
                        value: TEXT named_metrics.ms%RESP(:status)%%RESP(grpc-status):2%=0%COMMON_DURATION(US_TX_BEG:US_RX_BEG:us)%e-3,named_metrics.tries=0%UPSTREAM_REQUEST_ATTEMPT_COUNT%
                      appendAction: OVERWRITE_IF_EXISTS_OR_ADD
            - name: codec
              typedConfig:
                '@type': type.googleapis.com/envoy.extensions.filters.http.upstream_codec.v3.UpstreamCodec
        commonHttpProtocolOptions:
          idleTimeout: 3600s
          maxHeadersCount: 100
          headersWithUnderscoresAction: REJECT_REQUEST
        httpProtocolOptions:
          acceptHttp10: true
          defaultHostForHttp10: unknown.invalid
          ignoreHttp11Upgrade:
          - safeRegex:
              regex: (?i)([^w]|w[^e]|we[^b]|web[^s]).*
        http2ProtocolOptions:
          maxConcurrentStreams: 100
          initialStreamWindowSize: 65536
          initialConnectionWindowSize: 1048576
          connectionKeepalive:
            interval: 300s
            timeout: 60s
        schemeHeaderTransformation:
          matchUpstream: true
        maxRequestHeadersKb: 60
        streamIdleTimeout: 300s
        requestHeadersTimeout: 30s
        accessLog:
        - name: zonewise
          filter:
            andFilter:
              filters:
              - orFilter:
                  filters:
                  - metadataFilter:
                      matcher:
                        filter: zonewise.busy
                        path:
                        - key: b
                        value:
                          boolMatch: false
                      matchIfKeyNotFound: true
                  - runtimeFilter:
                      runtimeKey: zonewise.busy
                      percentSampled:
                        numerator: 500
                        denominator: TEN_THOUSAND
                      useIndependentRandomness: true
                  - statusCodeFilter:
                      comparison:
                        op: GE
                        value:
                          defaultValue: 500
                          runtimeKey: zonewise.500
                  - responseFlagFilter:
                      flags:
                      - UH
                      - UT
                      - UR
                      - UF
                      - UC
                      - UO
                      - DC
                      - URX
                      - UPE
                      - NC
                  - andFilter:
                      filters:
                      - durationFilter:
                          comparison:
                            op: GE
                            value:
                              defaultValue: 5
                              runtimeKey: zonewise.5
                      - orFilter:
                          filters:
                          - durationFilter:
                              comparison:
                                op: GE
                                value:
                                  defaultValue: 4000
                                  runtimeKey: zonewise.4000
                          - extensionFilter:
                              name: size
                              typedConfig:
                                '@type': type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                                expression: response.size >= 262144
              - orFilter:
                  filters:
                  - logTypeFilter:
                      types:
                      - DownstreamPeriodic
                      - TcpPeriodic
                      exclude: true
                  - durationFilter:
                      comparison:
                        op: LE
                        value:
                          defaultValue: 120000
                          runtimeKey: zonewise.120000
                  - runtimeFilter:
                      runtimeKey: zonewise.old
                      percentSampled:
                        numerator: 1250
                        denominator: TEN_THOUSAND
                      useIndependentRandomness: true
          typedConfig:
            '@type': type.googleapis.com/envoy.extensions.access_loggers.grpc.v3.HttpGrpcAccessLogConfig
            commonConfig:
              logName: zonewise
              grpcService:
                envoyGrpc:
                  clusterName: zonewise
              transportApiVersion: V3
              bufferFlushInterval: 2s
              bufferSizeBytes: 65536
              customTags:
              - tag: c
                value: '%UPSTREAM_CLUSTER_RAW%'
            additionalResponseHeadersToLog:
            - grpc-status
            additionalResponseTrailersToLog:
            - grpc-status
        accessLogOptions:
          accessLogFlushInterval: 4s
        useRemoteAddress: true
        earlyHeaderMutationExtensions:
        - name: edge_headers
          typedConfig:
            '@type': type.googleapis.com/envoy.extensions.http.early_header_mutation.header_mutation.v3.HeaderMutation
            mutations:
            - removeOnMatch:
                keyMatcher:
                  prefix: x-envoy-
            - remove: x-request-id
            - remove: forwarded
            - removeOnMatch:
                keyMatcher:
                  prefix: x-forwarded
            - remove: x-real-ip
            - remove: client-ip
            - remove: x-client-ip
            - remove: true-client-ip
            - remove: x-cluster-client-ip
            - remove: x-original-forwarded-for
            - remove: x-original-url
            - remove: x-rewrite-url
        upgradeConfigs:
        - upgradeType: websocket
        normalizePath: true
        mergeSlashes: true
        pathWithEscapedSlashesAction: UNESCAPE_AND_REDIRECT
        stripTrailingHostDot: true
    name: hostnames/edge/10080
  perConnectionBufferLimitBytes: 32768
  listenerFilters:
  - name: envoy.filters.listener.http_inspector
    typedConfig:
      '@type': type.googleapis.com/envoy.extensions.filters.listener.http_inspector.v3.HttpInspector
  listenerFiltersTimeout: 30s
