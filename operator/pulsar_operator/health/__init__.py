"""Signs of trouble in what Pulsar reports. The autoscaler, the guard and the doctor all go by these."""
