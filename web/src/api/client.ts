import createClient from "openapi-fetch";
import { parseJson } from "./json";
import type { paths } from "./schema";

export const api = createClient<paths>();

// openapi-fetch has no option for a custom JSON parser, but it calls `response.json()` when the
// response has a Content-Length header. This middleware sets the header and overrides `json()`.
api.use({
  async onResponse({ response }) {
    if (response.headers.get("content-type") !== "application/json") return;
    const body = await response.arrayBuffer();
    const bufferedResponse = new Response(body.byteLength ? body : null, response);
    bufferedResponse.headers.set("content-length", String(body.byteLength));
    return Object.assign(bufferedResponse, { json: () => bufferedResponse.text().then(parseJson) });
  },
});

/**
 * A failed API request. `message` is shown to the user. `status` is the HTTP status code, or 0 if
 * no response was received.
 */
export class ApiError extends Error {
  readonly status: number;

  constructor(message: string, status: number) {
    super(message);
    this.status = status;
  }
}

interface ApiResult<T> {
  data?: T;
  error?: unknown;
  response: Response;
}

/**
 * Matches the path prefix in a validation error such as `body.chats.0.settings.seed: …`. The prefix
 * is removed, because only the final field name is meaningful to the user.
 */
const FIELD_PATH_PATTERN = /(?<=^|; )body\.(\w+\.)*(?=\w+: )/g;

/**
 * Returns the response data of `request`, which is a call to `api`. If the request fails, throws an
 * `ApiError` with the server's error message.
 */
export async function unwrapResponse<T>(request: Promise<ApiResult<T>>): Promise<T> {
  const { data, error, response } = await request.catch(() => {
    throw new ApiError("The server did not answer. Check that it runs, then try again.", 0);
  });
  if (response.ok) return data as T;
  if (response.status === 401) throw new ApiError("You are signed out. Reload to sign in.", 401);
  const detail = (error as { detail?: string } | undefined)?.detail?.replace(
    FIELD_PATH_PATTERN,
    "",
  );
  throw new ApiError(detail ?? `The server answered ${response.status}.`, response.status);
}

/** Builds the request options that set the URL's path parameters to `path`. */
export const withPathParams = <Path>(path: Path) => ({ params: { path } });

/** Builds the request options that send `file` as the raw body, with content type `type`. */
export const withFileBody = (file: File, type: string) => ({
  body: file as never,
  bodySerializer: () => file,
  headers: { "content-type": type },
});

export const getErrorMessage = (error: unknown) =>
  error instanceof Error ? error.message : String(error);

/**
 * Generates a version 4 UUID. `crypto.randomUUID` is not used because it is unavailable over plain
 * HTTP, except on localhost.
 */
export function generateId(): string {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  const hex = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
  return hex.replace(/(.{8})(.{4}).(.{3}).(.{3})/, "$1-$2-4$3-8$4-");
}
