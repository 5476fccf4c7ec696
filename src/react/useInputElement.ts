import { useCallback, useState } from "react";

/** An inline ref callback attaches the same element again at each render. */
const attachedInputs = new WeakSet<HTMLInputElement>();

/** Makes React call the input's `onChange` with `value`. */
function dispatchInput(input: HTMLInputElement, value: string): void {
  // React ignores the event if the value equals the last one assigned. The browser strips the line
  // break, so the two differ while the text, the caret and any composition stay as they are.
  input.value = `${value}\n`;
  input.dispatchEvent(new Event("input", { bubbles: true }));
}

/**
 * Returns an input and the ref callback that sets it. React does not report text that was typed
 * before hydration, and erases it at the next render, so that text is first passed to `onChange`.
 */
export function useInputElement(): [
  input: HTMLInputElement | null,
  inputRef: (input: HTMLInputElement | null) => void,
] {
  const [input, setInput] = useState<HTMLInputElement | null>(null);
  const inputRef = useCallback((element: HTMLInputElement | null): void => {
    if (!element || attachedInputs.has(element)) return setInput(element);
    attachedInputs.add(element);
    const { value, defaultValue } = element;
    if (value === defaultValue) return setInput(element);
    // During a commit, React would restore the previous value before it renders the new one.
    queueMicrotask(() => {
      if (!element.isConnected) return;
      dispatchInput(element, value);
      setInput(element);
    });
  }, []);
  return [input, inputRef];
}
