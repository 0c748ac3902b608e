import { Paperclip } from "lucide-react";
import { useCallback, useEffect, useState } from "react";
import { api, getErrorMessage, unwrapResponse } from "../api/client";
import type { Schemas } from "../api/types";
import { Button } from "../ui/Button";
import { downloadBlob } from "../ui/files";
import { Notice } from "../ui/Notice";
import { runWithErrorToast } from "../ui/toast";

/** Shows an image, or a download button. A plain URL could not carry a reviewer's token. */
export function CaseFile({ promptId, file }: { promptId: string; file: Schemas["CaseFile"] }) {
  const { id, name, media_type } = file;
  const [image, setImage] = useState<{ url?: string; error?: string }>({});
  const loadFile = useCallback(
    () =>
      unwrapResponse(
        api.GET("/api/prompts/{prompt_id}/ballot/files/{file_id}", {
          params: { path: { prompt_id: promptId, file_id: id } },
          parseAs: "blob",
        }),
      ),
    [promptId, id],
  );
  useEffect(() => {
    if (!media_type.startsWith("image/")) return;
    const request = loadFile().then(URL.createObjectURL);
    request.then(
      (url) => setImage({ url }),
      (error) => setImage({ error: getErrorMessage(error) }),
    );
    return () => void request.then(URL.revokeObjectURL, () => {});
  }, [loadFile, media_type]);
  if (image.url) return <img src={image.url} alt={name} />;
  if (image.error) return <Notice tone="danger">{`${name}: ${image.error}`}</Notice>;
  return (
    <Button
      icon={Paperclip}
      onClick={() => runWithErrorToast(async () => downloadBlob(await loadFile(), name))}
    >
      <span className="truncate">{name}</span>
    </Button>
  );
}
