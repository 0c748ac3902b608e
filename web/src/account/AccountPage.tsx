import { api, unwrapResponse } from "../api/client";
import { useAsyncData } from "../api/useAsyncData";
import { TopBar } from "../app/TopBar";
import { Button } from "../ui/Button";
import { LoadingState } from "../ui/Notice";
import { runWithErrorToast } from "../ui/toast";
import { ApiTokens } from "./ApiTokens";
import { redirectToSignIn, signOut } from "./actions";
import { confirmDeletion, ROLE_LABELS, Section, UserSummary } from "./components";

const loadAccount = () => unwrapResponse(api.GET("/api/account"));

const deleteAccount = () =>
  confirmDeletion(
    "Delete your account?",
    "This cannot be undone. To keep a copy, export everything from the More menu first.",
    () => unwrapResponse(api.DELETE("/api/account")).then(redirectToSignIn),
  );

export default function AccountPage() {
  const { data: account, error } = useAsyncData(loadAccount);
  return (
    <>
      <TopBar title="Account" />
      <div className="page settings">
        {account ? (
          <>
            <Section title="Profile">
              <ul className="providers entries">
                <li>
                  <UserSummary account={account} />
                  <span className="chip">{ROLE_LABELS[account.role]}</span>
                </li>
              </ul>
              <div className="cluster">
                <Button onClick={() => runWithErrorToast(signOut)}>Sign out</Button>
                <Button onClick={() => runWithErrorToast(() => signOut(true))}>
                  Sign out everywhere
                </Button>
              </div>
            </Section>
            <ApiTokens />
            {account.role !== "owner" && (
              <Section
                title="Leave this lab"
                text="Deletes your sessions, files, presets, library items and tokens."
                action={<Button onClick={deleteAccount}>Delete account</Button>}
              />
            )}
          </>
        ) : (
          <LoadingState error={error} />
        )}
      </div>
    </>
  );
}
