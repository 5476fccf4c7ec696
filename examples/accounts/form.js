import { bindUsernameInput } from "/client.js";

const input = document.querySelector("[name=username]");

function createSuggestionButton(username) {
  const button = document.createElement("button");
  button.type = "button";
  button.textContent = username;
  button.addEventListener("click", () => {
    input.value = username;
    input.focus();
    binding.check();
  });
  return button;
}

const binding = bindUsernameInput(input, {
  url: input.form.dataset.checkUrl,
  messageElement: document.querySelector("#message"),
  // The default message calls the name free, which the user's own name is not.
  messages: { available: "You can use that username." },
  onChange({ suggestions }) {
    document
      .querySelector("#suggestions")
      .replaceChildren(...suggestions.map(createSuggestionButton));
  },
});

// A second submission would be refused, because the first has taken the name.
const submitButton = input.form.querySelector("button:not([type])");
input.form.addEventListener("submit", () => (submitButton.disabled = true));
addEventListener("pageshow", () => (submitButton.disabled = false));
