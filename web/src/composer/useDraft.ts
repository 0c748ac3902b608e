import { useEffect, useRef, useState } from "react";
import { api, generateId, getErrorMessage, unwrapResponse, withFileBody } from "../api/client";
import { sendPrompt } from "../sessions/turns";
import { type Draft, getDraftStorage } from "./draft";

const createEmptyDraft = (): Draft => ({ id: generateId(), content: "", files: [] });

const isDraftEmpty = ({ content, files }: Draft) => !content && files.length === 0;

const uploadAttachment = (file: File) =>
  unwrapResponse(
    api.POST("/api/attachments", {
      params: { query: { name: file.name } },
      ...withFileBody(file, "application/octet-stream"),
    }),
  );

/** Manages a session's unsent prompt, which stays in browser storage until it has been sent. */
export function useDraft(sessionId: string) {
  const [draft, setDraft] = useState(() => getDraftStorage(sessionId).read() ?? createEmptyDraft());
  const [uploadCount, setUploadCount] = useState(0);
  const [error, setError] = useState<string>();
  const draftRef = useRef(draft);

  // Save again on `pagehide`, because another tab may have overwritten this session's stored draft.
  useEffect(() => {
    const persistDraft = () =>
      isDraftEmpty(draftRef.current) || getDraftStorage(sessionId).write(draftRef.current);
    addEventListener("pagehide", persistDraft);
    return () => removeEventListener("pagehide", persistDraft);
  }, [sessionId]);

  function updateDraft(fields: Partial<Draft>) {
    const nextDraft = { ...draftRef.current, ...fields, id: generateId() };
    draftRef.current = nextDraft;
    setDraft(nextDraft);
    getDraftStorage(sessionId).write(isDraftEmpty(nextDraft) ? null : nextDraft);
  }

  async function attachFiles(files: File[]) {
    setError(undefined);
    setUploadCount((count) => count + files.length);
    for (const file of files) {
      try {
        const attachment = await uploadAttachment(file);
        updateDraft({ files: [...draftRef.current.files, attachment] });
      } catch (requestError) {
        setError(getErrorMessage(requestError));
      }
      setUploadCount((count) => count - 1);
    }
  }

  async function sendDraft(chat_ids?: string[]) {
    const { id, content, files } = draftRef.current;
    setError(undefined);
    try {
      await sendPrompt(sessionId, {
        id,
        content,
        chat_ids,
        attachment_ids: files.map((file) => file.id),
      });
    } catch (requestError) {
      return setError(`Not sent. ${getErrorMessage(requestError)}`);
    }
    // Keep any text and files that were added while the request was in flight.
    const currentDraft = draftRef.current;
    updateDraft({
      content: currentDraft.content.startsWith(content)
        ? currentDraft.content.slice(content.length)
        : currentDraft.content,
      files: currentDraft.files.filter((file) => !files.includes(file)),
    });
  }

  return { draft, updateDraft, attachFiles, sendDraft, error, isUploading: uploadCount > 0 };
}
