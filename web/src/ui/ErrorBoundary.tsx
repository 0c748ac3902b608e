import { Component, type ReactNode } from "react";

interface ErrorBoundaryProps {
  fallback?: ReactNode;
  onError?: () => void;
  children: ReactNode;
}

/**
 * Renders `fallback` and calls `onError` if `children` throw while rendering. A lazy component
 * throws when its chunk cannot be fetched, because the server is down or was upgraded.
 */
export class ErrorBoundary extends Component<ErrorBoundaryProps> {
  state = { failed: false };

  static getDerivedStateFromError = () => ({ failed: true });

  componentDidCatch() {
    this.props.onError?.();
  }

  render() {
    return this.state.failed ? this.props.fallback : this.props.children;
  }
}
