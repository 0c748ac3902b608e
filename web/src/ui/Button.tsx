import type { LucideIcon } from "lucide-react";
import type { ComponentProps } from "react";

interface ButtonProps extends ComponentProps<"button"> {
  variant?: "plain" | "primary" | "ghost" | "danger";
  icon?: LucideIcon;
}

export function Button({
  variant = "plain",
  icon: Icon,
  className = "",
  children,
  ...rest
}: ButtonProps) {
  return (
    <button type="button" className={`button ${variant} ${className}`} {...rest}>
      {Icon && <Icon />}
      {children}
    </button>
  );
}

interface IconButtonProps extends ButtonProps {
  icon: LucideIcon;
  label: string;
}

export function IconButton({ label, className = "", ...rest }: IconButtonProps) {
  return (
    <Button
      variant="ghost"
      className={`icon ${className}`}
      aria-label={label}
      title={label}
      {...rest}
    />
  );
}
