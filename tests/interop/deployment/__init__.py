"""The Kubernetes in which the chart is tested: a real control plane, and pods as processes."""
