import {
  DeleteUserDocument,
  FindUserDocument,
  RegisterUserDocument,
} from "../../generated/webOperations.ts";
import { sendOperation } from "../api.ts";
import { getElement, setText } from "../dom.ts";

export interface WriteResult {
  outcome: "registered" | "deleted" | "refused";
  message: string;
}

export interface Write {
  /** For messages, as in "Registering “ada” failed". */
  label: string;
  /** Returns undefined if the user cancels. */
  execute: (username: string) => Promise<WriteResult | undefined>;
  /** Describes the stored state after an `execute` that received no response. */
  describeOutcome: (username: string) => Promise<string>;
}

/** Users that this tab registered. Deleting any other user requires confirmation. */
const registeredUserIds = new Set<string>();
/** Ids by username, for deletes with no response. A retry must not target the name's next owner. */
const unacknowledgedDeletes = new Map<string, string>();

const alreadyDeleted: WriteResult = {
  outcome: "refused",
  message: "That user was already deleted.",
};

async function findUserId(username: string): Promise<string | undefined> {
  return (await sendOperation(FindUserDocument, { username })).user?.id;
}

function confirmDeletion(username: string): Promise<boolean> {
  const dialog = getElement<HTMLDialogElement>("#confirm");
  setText(getElement("#confirm-title"), `Delete “${username}”?`);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "delete"), {
      once: true,
    });
  });
}

export const registration: Write = {
  label: "Registering",
  async execute(username) {
    const { registerUser } = await sendOperation(RegisterUserDocument, { username });
    if (registerUser.refusal) return { outcome: "refused", message: registerUser.refusal.message };
    registeredUserIds.add(registerUser.user!.id);
    return { outcome: "registered", message: `Registered “${username}”.` };
  },
  describeOutcome: async (username) =>
    (await findUserId(username))
      ? `“${username}” is now registered.`
      : `“${username}” was not registered. Try again.`,
};

export const deletion: Write = {
  label: "Deleting",
  async execute(username) {
    const id = unacknowledgedDeletes.get(username) ?? (await findUserId(username));
    if (id === undefined) return alreadyDeleted;
    if (!registeredUserIds.has(id) && !(await confirmDeletion(username))) return undefined;
    unacknowledgedDeletes.set(username, id);
    const { deleteUser } = await sendOperation(DeleteUserDocument, { id });
    unacknowledgedDeletes.delete(username);
    return deleteUser.refusal
      ? alreadyDeleted
      : { outcome: "deleted", message: `Deleted “${username}”.` };
  },
  async describeOutcome(username) {
    const ownerId = await findUserId(username);
    if (ownerId === undefined) {
      unacknowledgedDeletes.delete(username);
      return `“${username}” is now deleted.`;
    }
    return ownerId === (unacknowledgedDeletes.get(username) ?? ownerId)
      ? `“${username}” was not deleted. Try again.`
      : `“${username}” was deleted, and another user has registered it since.`;
  },
};
