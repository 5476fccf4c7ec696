schema: src/graphql/schema.graphql
generates:
  src/generated/resolvers.ts:
    plugins:
      - typescript
      - typescript-resolvers
    config:
      enumsAsTypes: true
      useTypeImports: true
      emitLegacyCommonJSImports: false
      strictScalars: true
      scalars:
        ID: string
        Count: number
        DateTime: Date
      contextType: ../graphql/guard.ts#Context
      mappers:
        # Its suggestions come from a resolver, so the registry's result lacks that field.
        Availability: ../registry/types.ts#Availability as CheckResult
        Policy: ../registry/policyTypes.ts#PolicyDescription
        UserConnection: ../registry/types.ts#UserPage
  src/generated/webOperations.ts:
    documents: src/web/operations.graphql
    plugins: &clientPlugins
      - typescript-operations
      - typed-document-node
    config: &clientConfig
      documentMode: string
      useTypeImports: true
      strictScalars: true
      # The JSON representations, which a client receives.
      scalars:
        ID: string
        Count: number
        DateTime: string
  src/generated/remoteOperations.ts:
    documents: src/remote/operations.graphql
    plugins: *clientPlugins
    config: *clientConfig
