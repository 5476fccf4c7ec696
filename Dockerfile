FROM node:26-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
RUN node scripts/prepare.ts
RUN npm ci --ignore-scripts --omit=dev --omit=optional

FROM node:26-slim
WORKDIR /app
COPY --from=build /app/package.json /app/LICENSE ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/prisma prisma
COPY --from=build /app/dist dist
RUN install -d -m 700 -o node -g node /data
USER node
ENV DIBS_HOST=0.0.0.0 PORT=4000 DIBS_DATA_DIR=/data
VOLUME /data
EXPOSE 4000
HEALTHCHECK --interval=10s CMD ["node", "-e", "fetch(`http://127.0.0.1:${Number(process.env.DIBS_PORT) || process.env.PORT}/healthz`).then((response) => process.exit(response.ok ? 0 : 1))"]
ENTRYPOINT ["node", "/app/dist/cli/main.js"]
CMD ["serve"]
