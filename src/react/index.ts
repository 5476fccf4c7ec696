"use client";

import { useCallback, useEffect, useLayoutEffect, useRef, useState } from "react";
import {
  bindUsernameInput,
  type CheckState,
  createChecker,
  getInitialState,
  type Messages,
  type UsernameInputBinding,
  type UsernameInputOptions,
} from "../client/index.ts";
import { useInputElement } from "./useInputElement.ts";

export type { CheckState, Messages };

export type UsernameCheckOptions = Omit<
  UsernameInputOptions,
  "messageElement" | "onChange" | "waitForRender"
>;

export type UsernameCheck = CheckState & {
  /** Pass it as the input's `ref`, so that the form waits for the check as with `bindUsernameInput`. */
  inputRef: (input: HTMLInputElement | null) => void;
};

/** React 18 warns about a layout effect on the server. */
const useCommitEffect = typeof document === "undefined" ? useEffect : useLayoutEffect;

/** Returns the state of the check of the input's value, or of `username` if there is no input. */
export function useUsernameCheck(username: string, options: UsernameCheckOptions): UsernameCheck {
  const [input, inputRef] = useInputElement();
  // Compared by value, because callers pass a new object on each render.
  const optionsJson = JSON.stringify(options);
  const argumentsKey = optionsJson + username;
  const [checkedKey, setCheckedKey] = useState(argumentsKey);
  const [state, setState] = useState(getInitialState(""));
  const latestState = useRef(state);
  const binding = useRef<UsernameInputBinding>(undefined);
  const resolveRender = useRef<() => void>(undefined);

  const onChange = useCallback((newState: CheckState): void => {
    latestState.current = newState;
    // A render during the "input" event would precede React's own onChange and revert the
    // keystroke. A transition would wait for every pending Action.
    setTimeout(() => setState(latestState.current));
  }, []);

  useEffect(() => {
    if (!input) return undefined;
    const parsedOptions = JSON.parse(optionsJson) as UsernameCheckOptions;
    const waitForRender = () => new Promise<void>((resolve) => (resolveRender.current = resolve));
    binding.current = bindUsernameInput(input, { ...parsedOptions, onChange, waitForRender });
    return binding.current.unbind;
  }, [input, optionsJson, onChange]);

  useEffect(() => {
    if (input) return undefined;
    const { holdToken, ...checkerOptions } = JSON.parse(optionsJson) as UsernameCheckOptions;
    const checker = createChecker({ ...checkerOptions, onChange });
    checker.check(username, holdToken);
    return checker.cancel;
  }, [input, optionsJson, username, onChange]);

  // Any render may have set the input's value, which dispatches no event.
  useEffect(() => {
    binding.current?.check();
    setState(latestState.current);
    setCheckedKey(argumentsKey);
  });

  // Until that effect has run, `state` is the result for the previous arguments.
  const isCurrent = checkedKey === argumentsKey;

  // A deferred submission needs the button and the `onSubmit` that were rendered with the result.
  useCommitEffect(() => {
    if (isCurrent && state === latestState.current) resolveRender.current?.();
  });

  return { ...(isCurrent ? state : getInitialState(username, options.messages)), inputRef };
}
