import type { components } from "./schema";

export type Schemas = components["schemas"];
export type Attachment = Schemas["Attachment"];
export type Chat = Schemas["Chat"];
export type ChatChange = Schemas["ChatChange"];
export type Message = Schemas["Message"];
export type ModelInfo = Schemas["ModelInfo"];
export type NewChat = Schemas["NewChat"];
export type Prompt = Schemas["Prompt"];
export type Row = Schemas["TranscriptRow"];
export type Session = Schemas["Session"];
export type SessionSummary = Schemas["SessionSummary"];
export type Settings = Schemas["Settings"];
export type Setup = Pick<Chat, "model_name" | "context_text" | "settings" | "tools">;
export type Telemetry = Schemas["Telemetry"];
