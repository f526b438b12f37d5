name: openclaw-web
version: "1"
description: Reports the gateway's turns, cron runs and deliveries to openclaw-web.
