"""A back end for the `useChat` hook of the Vercel AI SDK."""
