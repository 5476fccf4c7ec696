export default {
  roots: ["test"],
  testMatch: ["**/*.test.ts"],
  transform: {},
  extensionsToTreatAsEsm: [".ts"],
  globalSetup: "./test/harness/setUp.ts",
  testTimeout: 60_000,
  // Node does not free the modules of finished test files, so a worker is replaced as it grows.
  workerIdleMemoryLimit: "1GB",
};
