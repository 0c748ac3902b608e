import { LogOut, UserRound, UsersRound } from "lucide-react";
import { bootData } from "../api/boot";
import { api, unwrapResponse } from "../api/client";
import { navigate } from "../app/router";
import type { Action } from "../ui/action";

/**
 * Navigates to the sign-in page and clears `localStorage`, including drafts, because a different
 * user may use this browser next.
 */
export function redirectToSignIn() {
  addEventListener("pagehide", () => localStorage.clear());
  location.assign("/sign-in");
}

export const signOut = (everywhere = false) =>
  unwrapResponse(api.POST("/api/account/sign-out", { params: { query: { everywhere } } })).then(
    redirectToSignIn,
  );

export const accountActions: Action[] = [
  { label: "Account", icon: UserRound, run: () => navigate("/account") },
  ...(bootData.is_admin ? [{ label: "Team", icon: UsersRound, run: () => navigate("/team") }] : []),
  { label: "Sign out", icon: LogOut, run: () => signOut() },
];
