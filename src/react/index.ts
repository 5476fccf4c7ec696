"use client";

import { startTransition, useEffect, useRef, useState } from "react";
import {
  bindUsernameInput,
  type CheckState,
  createChecker,
  type Messages,
  type UsernameInputBinding,
  type UsernameInputOptions,
} from "../client/index.ts";

export type { CheckState, Messages };

export type UsernameCheckOptions = Omit<UsernameInputOptions, "messageElement" | "onChange">;

export type UsernameCheck = CheckState & {
  /** Pass it as the input's `ref`, so that the form waits for the check as with `bindUsernameInput`. */
  inputRef: (input: HTMLInputElement | null) => void;
};

const idleState: CheckState = { status: "idle", message: "", suggestions: [] };

/** Returns the state of the check of `username`, which is the value of a controlled input. */
export function useUsernameCheck(username: string, options: UsernameCheckOptions): UsernameCheck {
  const [input, inputRef] = useState<HTMLInputElement | null>(null);
  const [latest, setLatest] = useState<{ username: string; state: CheckState }>();
  const binding = useRef<UsernameInputBinding>(undefined);
  // Compared by value, because callers pass a new object on each render.
  const optionsJson = JSON.stringify(options);

  useEffect(() => {
    if (!input) return undefined;
    binding.current = bindUsernameInput(input, {
      ...(JSON.parse(optionsJson) as UsernameCheckOptions),
      // A synchronous render would precede React's own onChange and revert the keystroke.
      onChange: (state) => startTransition(() => setLatest({ username: input.value, state })),
    });
    return binding.current.unbind;
  }, [input, optionsJson]);

  useEffect(() => {
    if (input) return binding.current?.check();
    const { holdToken, ...checkerOptions } = JSON.parse(optionsJson) as UsernameCheckOptions;
    const onChange = (state: CheckState): void => setLatest({ username, state });
    const checker = createChecker({ ...checkerOptions, onChange });
    checker.check(username, holdToken);
    return checker.cancel;
  }, [input, optionsJson, username]);

  // Never return the result for a previous name.
  const isCurrent = latest && (latest.username === username || latest.state.status === "checking");
  return { ...(isCurrent ? latest.state : idleState), inputRef };
}
