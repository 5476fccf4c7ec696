import { Mutex } from "async-mutex";
import type {
  MaintenanceHints,
  Settings,
  SettingsRepository,
  SettingValues,
} from "./settingsRepository.ts";

/** This instance's cache of the settings that all instances on a database share. */
export class SharedSettings implements Settings {
  values: SettingValues = {};
  now = 0;
  readonly #repository: SettingsRepository;
  readonly #requireAttached: boolean;
  /** Serializes reads, so that a slow one never overwrites a later one. */
  readonly #mutex = new Mutex();
  #nextRefresh: Promise<void> | undefined;

  constructor(repository: SettingsRepository, requireAttached = false) {
    this.#requireAttached = requireAttached;
    this.#repository = repository;
  }

  /** True whenever the claims table must not be used, even if no table is attached yet. */
  get attached(): boolean {
    return this.#requireAttached || this.values.attached !== undefined;
  }

  refresh(): Promise<void> {
    return (this.#nextRefresh ??= this.#mutex.runExclusive(async () => {
      this.#nextRefresh = undefined;
      Object.assign(this, await this.#repository.read());
    }));
  }

  /** A `refresh` that also returns the maintenance hints. */
  poll(...args: Parameters<SettingsRepository["poll"]>): Promise<MaintenanceHints> {
    return this.#mutex.runExclusive(async () => {
      const { hints, ...settings } = await this.#repository.poll(...args);
      Object.assign(this, settings);
      return hints;
    });
  }

  readonly write: SettingsRepository["write"] = async (name, value) => {
    await this.#repository.write(name, value);
    await this.refresh();
  };
}
