apiVersion: v2
name: slotwise
description: A drop-in replacement for Redis with one thread per core, alone, replicated under Valkey Sentinel, or as a cluster
type: application
version: 0.2.0
appVersion: "0.2.0"
kubeVersion: ">=1.25.0-0"
keywords: [redis, valkey, cache, database]
