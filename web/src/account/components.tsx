import "../settings/settings.css";
import "./account.css";
import type { ReactNode } from "react";
import type { Schemas } from "../api/types";
import { openConfirmDialog } from "../ui/dialogs";

export type Account = Schemas["Account"];

export const ROLE_LABELS = {
  owner: "Owner",
  admin: "Admin",
  member: "Member",
  suspended: "Suspended",
};

interface SectionProps {
  title: string;
  text?: ReactNode;
  action?: ReactNode;
  children?: ReactNode;
}

export function Section({ title, text, action, children }: SectionProps) {
  return (
    <section className="stack" aria-label={title}>
      <header>
        <div className="grow">
          <h2>{title}</h2>
          {text && <p className="quiet">{text}</p>}
        </div>
        {action}
      </header>
      {children}
    </section>
  );
}

/**
 * Renders the name and email address of `account`. It shows an initial instead of the avatar image,
 * because the page loads no resources from other origins.
 */
export function UserSummary({ account }: { account: Account }) {
  const name = account.display_name || account.email || "No name";
  const isOwner = account.role === "owner";
  return (
    <>
      <span className="initial" aria-hidden>
        {[...name][0]}
      </span>
      <div className="grow">
        <strong>
          <bdi>{name}</bdi>
        </strong>
        <p className="quiet small">
          {isOwner ? "Signs in with the data folder's token" : account.email}
          {!account.has_access && " · No access"}
        </p>
      </div>
    </>
  );
}

export const confirmDeletion = (title: string, text: string, onConfirm: () => Promise<unknown>) =>
  openConfirmDialog({
    title,
    text,
    field: { label: "Type delete to confirm", required: true },
    submitLabel: "Delete",
    danger: true,
    onSubmit: (confirmationText) => {
      if (confirmationText.toLowerCase() !== "delete") throw new Error("Type the word delete.");
      return onConfirm();
    },
  });
