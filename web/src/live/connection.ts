import { create } from "zustand";
import { parseJson } from "../api/json";
import { applyEvent } from "./answers";
import type { LiveEvent, PostedEvent, SessionSubscription } from "./protocol";

export const useConnectionStore = create<"connected" | "lost" | "signed out">(() => "connected");

let worker: MessagePort | Worker | undefined;

const startWorker = () =>
  typeof SharedWorker === "undefined"
    ? new Worker(new URL("./worker.ts", import.meta.url))
    : new SharedWorker(new URL("./worker.ts", import.meta.url)).port;

const parseEvent = (event: PostedEvent) =>
  ("json" in event ? { name: event.name, data: parseJson(event.json) } : event) as LiveEvent;

/**
 * Subscribes to the events of `sessionId`, and returns a function that unsubscribes. `onEvent` also
 * receives the events of sessions that are open in other tabs.
 */
export function subscribeToSession(
  sessionId: string,
  onEvent: (event: LiveEvent) => void,
): () => void {
  worker ??= startWorker();
  const port = worker;
  const postSubscription = (subscription: SessionSubscription) => port.postMessage(subscription);
  port.onmessage = ({ data: events }: MessageEvent<PostedEvent[]>) => {
    for (const event of events.map(parseEvent)) {
      if (event.name === "open") useConnectionStore.setState("connected");
      if (event.name === "lost")
        useConnectionStore.setState(event.signedOut ? "signed out" : "lost");
      applyEvent(event);
      onEvent(event);
    }
  };
  const controller = new AbortController();
  addEventListener("pagehide", () => postSubscription(null), controller);
  addEventListener(
    "pageshow",
    (event) => event.persisted && postSubscription(sessionId),
    controller,
  );
  postSubscription(sessionId);
  return () => {
    controller.abort();
    port.onmessage = null;
    postSubscription(null);
  };
}
