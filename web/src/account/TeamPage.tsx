import { api, unwrapResponse } from "../api/client";
import { useAsyncData } from "../api/useAsyncData";
import { TopBar } from "../app/TopBar";
import { LoadingState } from "../ui/Notice";
import { Allowlist } from "./Allowlist";
import { UserList } from "./UserList";

async function loadTeam() {
  const [currentUser, users, allowlist] = await Promise.all([
    unwrapResponse(api.GET("/api/account")),
    unwrapResponse(api.GET("/api/users")),
    unwrapResponse(api.GET("/api/allowed")),
  ]);
  return { currentUser, users: users.items, allowlist: allowlist.items };
}

export default function TeamPage() {
  const { data, error, reload } = useAsyncData(loadTeam);
  return (
    <>
      <TopBar title="Team" />
      <div className="page settings">
        {data ? (
          <>
            <Allowlist entries={data.allowlist} onChange={reload} />
            <UserList currentUser={data.currentUser} users={data.users} onChange={reload} />
          </>
        ) : (
          <LoadingState error={error} />
        )}
      </div>
    </>
  );
}
