import { readFileSync } from "node:fs";
import { createServer, type IncomingMessage, type Server } from "node:http";
import { text } from "node:stream/consumers";
import { connectDibs, DibsError } from "dibs-graphql/remote";
import { type FormState, renderSettingsPage, renderSignUpPage } from "./pages.ts";

const maxBodyBytes = 4096;
const clientScript = readFileSync(new URL(import.meta.resolve("dibs-graphql/client")), "utf8");
const formScript = readFileSync(new URL("form.js", import.meta.url), "utf8");

type HttpResponse = { status: number; headers?: Record<string, string>; body?: string };
type FailedForm = FormState & { status: number };

function createResponse(status: number, contentType: string, body: string): HttpResponse {
  return { status, headers: { "content-type": `${contentType}; charset=utf-8` }, body };
}

function createRedirect(location: string, headers = {}): HttpResponse {
  return { status: 303, headers: { location, ...headers } };
}

export function createApplication(dibsUrl: string, apiKey: string): Server {
  const dibs = connectDibs({ url: dibsUrl, apiKey });
  // A real application has its own accounts and sessions. Dibs stores only the usernames.
  const accountIdsBySession = new Map<string, string>();

  /** Returns the form's state if the write failed. The browser's check does not reserve the name. */
  async function saveUsername(externalId: string, body: string): Promise<FailedForm | undefined> {
    const username = new URLSearchParams(body).get("username") ?? "";
    try {
      const { refusal } = await dibs.setUsername({ externalId, username });
      return refusal ? { status: 422, username, error: refusal.message } : undefined;
    } catch (error) {
      if (!(error instanceof DibsError) || error.code !== "UNAVAILABLE") throw error;
      return { status: 503, username, error: "Usernames are unavailable. Try again later." };
    }
  }

  async function handleSignUp(body: string): Promise<HttpResponse> {
    const accountId = crypto.randomUUID();
    const form = await saveUsername(accountId, body);
    if (form) return createResponse(form.status, "text/html", renderSignUpPage(dibsUrl, form));
    const sessionId = crypto.randomUUID();
    accountIdsBySession.set(sessionId, accountId);
    const cookie = `session=${sessionId}; HttpOnly; SameSite=Lax`;
    return createRedirect("/settings", { "set-cookie": cookie });
  }

  /** Responds in the format that the browser client expects. Only the session selects the account. */
  async function handleCheck(externalId: string, body: string): Promise<HttpResponse> {
    const username = await Promise.try(() => JSON.parse(body).variables.username).catch(() => null);
    if (typeof username !== "string") {
      return createResponse(400, "text/plain", "variables.username must be a string.");
    }
    const availability = await dibs.usernameAvailable(username, { externalId });
    const data = { usernameAvailable: { ...availability, suggestions: [] } };
    return createResponse(200, "application/json", JSON.stringify({ data }));
  }

  async function routeRequest(request: IncomingMessage): Promise<HttpResponse> {
    const { "content-length": bodyBytes = 0, "transfer-encoding": encoding } = request.headers;
    if (encoding || Number(bodyBytes) > maxBodyBytes) {
      return createResponse(413, "text/plain", `Send a Content-Length of at most ${maxBodyBytes}.`);
    }
    const body = await text(request);
    const route = `${request.method} ${request.url?.split("?")[0]}`;
    switch (route) {
      case "GET /":
        return createResponse(200, "text/html", renderSignUpPage(dibsUrl));
      case "POST /":
        return handleSignUp(body);
      case "GET /client.js":
        return createResponse(200, "text/javascript", clientScript);
      case "GET /form.js":
        return createResponse(200, "text/javascript", formScript);
    }

    const sessionId = request.headers.cookie?.match(/(?:^|; )session=([^;]*)/)?.[1];
    const externalId = accountIdsBySession.get(sessionId ?? "");
    if (!externalId) return createRedirect("/");
    switch (route) {
      case "GET /settings": {
        const username = (await dibs.user({ externalId }))?.username ?? "";
        return createResponse(200, "text/html", renderSettingsPage({ username }));
      }
      case "POST /settings": {
        const form = await saveUsername(externalId, body);
        if (!form) return createRedirect("/settings");
        return createResponse(form.status, "text/html", renderSettingsPage(form));
      }
      case "POST /settings/check":
        return handleCheck(externalId, body);
      default:
        return createResponse(404, "text/plain", "Not found.");
    }
  }

  return createServer(async (request, response) => {
    const { status, headers, body } = await routeRequest(request).catch((error: unknown) => {
      if (error instanceof DibsError && error.code === "BAD_USER_INPUT") {
        return createResponse(400, "text/plain", error.message);
      }
      console.error(error);
      return createResponse(500, "text/plain", "Internal server error.");
    });
    response.writeHead(status, headers).end(body);
  });
}
