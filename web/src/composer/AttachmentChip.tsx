import { FileText, X } from "lucide-react";
import type { Attachment } from "../api/types";
import { IconButton } from "../ui/Button";
import { formatBytes } from "../ui/format";

export function AttachmentChip({ file, onRemove }: { file: Attachment; onRemove?: () => void }) {
  const href = `/api/attachments/${file.id}`;
  return (
    <span className="attachment compact">
      <a href={href} target="_blank" rel="noreferrer" className="cluster">
        {file.media_type.startsWith("image/") ? (
          <img src={href} alt="" loading="lazy" />
        ) : (
          <FileText />
        )}
        <span className="truncate">{file.name}</span>
        <span className="quiet">{formatBytes(file.size)}</span>
      </a>
      {onRemove && <IconButton icon={X} label={`Remove ${file.name}`} onClick={onRemove} />}
    </span>
  );
}
