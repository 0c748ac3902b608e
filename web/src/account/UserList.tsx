import { Trash2 } from "lucide-react";
import { api, unwrapResponse, withPathParams } from "../api/client";
import type { Schemas } from "../api/types";
import { IconButton } from "../ui/Button";
import { runWithErrorToast } from "../ui/toast";
import { type Account, confirmDeletion, ROLE_LABELS, Section, UserSummary } from "./components";

type Role = Schemas["RoleChange"]["role"];
const ASSIGNABLE_ROLES: Role[] = ["member", "admin", "suspended"];

interface UserListProps {
  currentUser: Account;
  users: Account[];
  onChange: () => Promise<void>;
}

export function UserList({ currentUser, users, onChange }: UserListProps) {
  return (
    <Section
      title="Users"
      text="Admins manage users, providers and shared items. Nobody can read another's sessions."
    >
      <ul className="providers entries">
        {users.map((user) => (
          <li key={user.id}>
            <UserSummary account={user} />
            {user.role === "owner" || user.id === currentUser.id ? (
              <span className="chip">{ROLE_LABELS[user.role]}</span>
            ) : (
              <UserControls user={user} onChange={onChange} />
            )}
          </li>
        ))}
      </ul>
    </Section>
  );
}

function UserControls({ user, onChange }: { user: Account } & Pick<UserListProps, "onChange">) {
  const name = user.email ?? "this user";
  const pathParams = withPathParams({ user_id: user.id });

  const setRole = (role: Role) =>
    runWithErrorToast(() =>
      unwrapResponse(api.PATCH("/api/users/{user_id}", { ...pathParams, body: { role } })).then(
        onChange,
      ),
    );

  const confirmDeleteUser = () =>
    confirmDeletion(
      `Delete ${name}?`,
      "All their data is deleted for good. If their domain is on the list, they can sign in to " +
        "a new, empty account. To keep them out, suspend them instead.",
      () => unwrapResponse(api.DELETE("/api/users/{user_id}", pathParams)).then(onChange),
    );

  return (
    <>
      <select
        className="input"
        aria-label={`Role of ${name}`}
        value={user.role}
        onChange={(event) => setRole(event.target.value as Role)}
      >
        {ASSIGNABLE_ROLES.map((role) => (
          <option key={role} value={role}>
            {ROLE_LABELS[role]}
          </option>
        ))}
      </select>
      <IconButton icon={Trash2} label={`Delete ${name}`} onClick={confirmDeleteUser} />
    </>
  );
}
