// biome-ignore-all assist/source/organizeImports: The shell's base styles must load first.
import { mountLinkPage } from "./LinkPage";
import { Download } from "lucide-react";
import { api, unwrapResponse } from "../api/client";
import { SnapshotFrame } from "../sharing/SnapshotFrame";
import { Button } from "../ui/Button";
import { downloadBlob } from "../ui/files";
import { EmptyState } from "../ui/Notice";

mountLinkPage({
  load: () => unwrapResponse(api.GET("/api/shared", { parseAs: "text" })),
  render: (html) => (
    <>
      <header className="guest-bar cluster">
        <h1>Abreast</h1>
        <span className="grow quiet">Read-only snapshot</span>
        <Button
          variant="ghost"
          icon={Download}
          onClick={() => downloadBlob(new Blob([html], { type: "text/html" }), "abreast.html")}
        >
          Download
        </Button>
      </header>
      <SnapshotFrame
        html={html}
        title="Snapshot"
        onLoad={({ title }) => Object.assign(document, { title: `${title} · Abreast` })}
      />
    </>
  ),
  renderRejected: () => (
    <EmptyState
      title="This link has expired or was revoked"
      text="Ask the person who sent it for a new one."
    />
  ),
});
