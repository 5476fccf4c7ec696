import { getDibs } from "../../../lib/dibs.js";

export async function GET(request) {
  const dibs = await getDibs();
  const username = request.nextUrl.searchParams.get("username") ?? "";
  return Response.json(await dibs.usernameAvailable(username));
}

export async function POST(request) {
  const dibs = await getDibs();
  const { username } = await request.json();
  return Response.json(await dibs.registerUser({ username }));
}
