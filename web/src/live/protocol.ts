import type { Schemas } from "../api/types";

type EventData = Schemas["EventData"];

type ServerEvent = {
  [Name in keyof EventData]: { name: Name; data: EventData[Name] };
}[keyof EventData];

type ConnectionEvent = { name: "open" } | { name: "lost"; signedOut: boolean };

export type LiveEvent = ServerEvent | ConnectionEvent;

/**
 * An event that the worker posts to the tabs. Each tab parses `json` itself, because `postMessage`
 * cannot clone raw JSON values.
 */
export type PostedEvent = { name?: string; json: string } | ConnectionEvent;

/** A message that a tab posts to the worker: its open session's ID, or null to unsubscribe. */
export type SessionSubscription = string | null;
