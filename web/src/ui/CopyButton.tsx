import { Check, Copy } from "lucide-react";
import { useState } from "react";
import { IconButton } from "./Button";
import { runWithErrorToast } from "./toast";

async function copyToClipboard(text: string) {
  if (window.isSecureContext) return navigator.clipboard.writeText(text);
  // The Clipboard API is unavailable over plain HTTP, so this falls back to `execCommand`.
  const handleCopy = (event: ClipboardEvent) => {
    event.preventDefault();
    event.clipboardData?.setData("text/plain", text);
  };
  document.addEventListener("copy", handleCopy, { once: true });
  document.execCommand("copy");
}

export function CopyButton({ text, label }: { text: string; label: string }) {
  const [isCopied, setIsCopied] = useState(false);
  const handleClick = () =>
    runWithErrorToast(async () => {
      await copyToClipboard(text);
      setIsCopied(true);
      setTimeout(() => setIsCopied(false), 1500);
    });
  return (
    <IconButton
      icon={isCopied ? Check : Copy}
      label={isCopied ? "Copied" : label}
      onClick={handleClick}
    />
  );
}
