// This worker shares one event stream among all tabs, because a browser allows only six HTTP/1.1
// connections per server.
import { createParser } from "eventsource-parser";
import type { PostedEvent, SessionSubscription } from "./protocol";

/** The server sends a keep-alive comment every 3 s, so this timeout indicates a dead connection. */
const IDLE_TIMEOUT_MS = 10_000;
const RETRY_MS = 1000;
const BATCH_MS = 25;

type Tab = Pick<MessagePort, "postMessage" | "onmessage">;

const tabs = new Map<Tab, string>();
let batch: PostedEvent[] = [];
let connectionController = new AbortController();

function broadcastEvent(event: PostedEvent) {
  if (batch.push(event) > 1) return;
  setTimeout(() => {
    for (const tab of tabs.keys()) tab.postMessage(batch);
    batch = [];
  }, BATCH_MS);
}

/**
 * Broadcasts events until the stream ends for any reason. Returns the HTTP status, or undefined if
 * the request or a read threw an error.
 */
async function readStream(abortSignal: AbortSignal): Promise<number | undefined> {
  const query = new URLSearchParams([...new Set(tabs.values())].map((id) => ["session", id]));
  const idleController = new AbortController();
  const startIdleTimer = () => setTimeout(() => idleController.abort(), IDLE_TIMEOUT_MS);
  let idleTimer = startIdleTimer();
  const parser = createParser({
    onEvent: ({ event, data }) => broadcastEvent({ name: event, json: data }),
  });
  try {
    const response = await fetch(`/api/events?${query}`, {
      signal: AbortSignal.any([abortSignal, idleController.signal]),
    });
    if (!response.ok || !response.body) return response.status;
    broadcastEvent({ name: "open" });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (;;) {
      const { done, value } = await reader.read();
      if (done || abortSignal.aborted) return response.status;
      clearTimeout(idleTimer);
      idleTimer = startIdleTimer();
      parser.feed(value);
    }
  } catch {
    return undefined;
  } finally {
    clearTimeout(idleTimer);
  }
}

/**
 * Replaces the current connection, and reconnects whenever it ends. A new connection replays the
 * running answers from the start, which a newly subscribed tab requires.
 */
async function reconnectStream() {
  connectionController.abort();
  connectionController = new AbortController();
  const { signal } = connectionController;
  while (tabs.size > 0 && !signal.aborted) {
    const status = await readStream(signal);
    if (signal.aborted) return;
    broadcastEvent({ name: "lost", signedOut: status === 401 });
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

function registerTab(tab: Tab) {
  tab.onmessage = ({ data: sessionId }: MessageEvent<SessionSubscription>) => {
    if (sessionId) tabs.set(tab, sessionId);
    else tabs.delete(tab);
    if (sessionId || tabs.size === 0) reconnectStream();
  };
}

if ("onconnect" in self) self.onconnect = (event: MessageEvent) => event.ports.forEach(registerTab);
else registerTab(self as unknown as Tab);
