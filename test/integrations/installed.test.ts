// One file, so that every integration shares one `npm pack` and one install. To add one, put its
// files and dependencies in ./application and its tests in ./suites.
import { describe, jest } from "@jest/globals";
import { installProject } from "./project.ts";
import { declareBetterAuthTests } from "./suites/betterAuth.ts";
import { declareExportTests } from "./suites/exports.ts";
import { declareFederationTests } from "./suites/federation.ts";
import { declareNextjsTests } from "./suites/nextjs.ts";

jest.setTimeout(600_000);

const project = installProject();

describe("package exports", () => declareExportTests(project));
describe("Apollo Gateway", () => declareFederationTests(project));
describe("Better Auth", () => declareBetterAuthTests(project));
describe("Next.js", () => declareNextjsTests(project));
