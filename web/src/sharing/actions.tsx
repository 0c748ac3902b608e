import { Share2 } from "lucide-react";
import { lazy } from "react";
import type { Action } from "../ui/action";
import { openDialog } from "../ui/dialogs";
import type { ShareDialogProps } from "./ShareDialog";

const ShareDialog = lazy(() => import("./ShareDialog"));

export const getShareAction = (props: ShareDialogProps, disabled = false): Action => ({
  label: "Share a link",
  icon: Share2,
  disabled,
  run: () => openDialog(<ShareDialog {...props} />),
});
