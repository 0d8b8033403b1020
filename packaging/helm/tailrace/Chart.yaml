apiVersion: v2
name: tailrace
description: One tailrace pipeline, alone or as a cluster
type: application
version: 0.1.0
appVersion: 0.1.0
