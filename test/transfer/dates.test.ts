import { expect, test } from "@jest/globals";
import { parseDate } from "../../src/transfer/dates.ts";

test.each([
  ["2024-01-02T03:04:05.678Z", "2024-01-02T03:04:05.678Z"],
  ["2024-01-02 03:04:05.678901+01", "2024-01-02T02:04:05.678Z"],
  ["2024-01-02 03:04:05", "2024-01-02T03:04:05.000Z"],
  ["2024-01-02 03:04:05 UTC", "2024-01-02T03:04:05.000Z"],
  ["2024-01-02 03:04:05 -0500", "2024-01-02T08:04:05.000Z"],
  ["2024-01-02T03:04:05+01:00[Europe/Paris]", "2024-01-02T02:04:05.000Z"],
  ["2024-01-02", "2024-01-02T00:00:00.000Z"],
  ["20240102", "2024-01-02T00:00:00.000Z"],
  ["2024/1/2", "2024-01-02T00:00:00.000Z"],
  ["1704164645", "2024-01-02T03:04:05.000Z"],
  ["1704164645678", "2024-01-02T03:04:05.678Z"],
  ["25/12/2024", "2024-12-25T00:00:00.000Z"],
  ["12/25/2024 3:04 PM", "2024-12-25T15:04:00.000Z"],
  ["03/03/2024", "2024-03-03T00:00:00.000Z"],
  ["02.01.2024 03:04", "2024-01-02T03:04:00.000Z"],
  ["January 2, 2024", "2024-01-02T00:00:00.000Z"],
  ["02-OCT-2024", "2024-10-02T00:00:00.000Z"],
  ["Tue, 02 Jan 2024 03:04:05 GMT", "2024-01-02T03:04:05.000Z"],
])("%s is %s", (text, expected) => {
  expect(parseDate(text)).toBe(Date.parse(expected));
});

test.each([
  ["01/02/2024", "could have the day or the month first"],
  ["2 Jan 2024 03:04 CST", "has a zone name"],
  ["2 Jan 2024 03:04 ist", "has a zone name"],
  ["25/12/24", "is not a full date"],
  ["25/12/24 10:00 -0500", "is not a full date"],
  ["2023-02-29", "is not a full date"],
  ["2023-02-30T00:00:00.000Z", "is not a full date"],
  ["2024-13-02", "is not a full date"],
  ["45293", "is not a full date"],
  ["January 2024", "is not a full date"],
  ["yesterday", "is not a full date"],
  ["before 2 Jan 2024", "is not a full date"],
  ["0000-01-01", "is not a full date"],
])("%s %s", (text, cause) => {
  expect(parseDate(text)).toContain(cause);
});
