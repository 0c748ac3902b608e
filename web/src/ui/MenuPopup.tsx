import { Menu } from "@base-ui/react/menu";
import { Fragment, useId } from "react";
import { ActionLabel, type MenuProps } from "./Menu";
import { runWithErrorToast } from "./toast";

export default function MenuPopup({ trigger, groups, align = "end" }: MenuProps) {
  const id = useId();
  return (
    <Menu.Root defaultOpen defaultTriggerId={id}>
      <Menu.Trigger id={id} render={trigger} />
      <Menu.Portal>
        <Menu.Positioner align={align} sideOffset={4} collisionPadding={8}>
          <Menu.Popup className="popup menu">
            <MenuItems groups={groups} />
          </Menu.Popup>
        </Menu.Positioner>
      </Menu.Portal>
    </Menu.Root>
  );
}

function MenuItems({ groups }: Pick<MenuProps, "groups">) {
  return groups().map((actions, index) => (
    <Fragment key={actions[0]?.label}>
      {index > 0 && <Menu.Separator className="separator" />}
      {actions.map((action) => (
        <Menu.Item
          key={action.label}
          className={action.danger ? "option danger" : "option"}
          disabled={action.disabled}
          onClick={() => runWithErrorToast(action.run)}
        >
          <ActionLabel action={action} />
        </Menu.Item>
      ))}
    </Fragment>
  ));
}
