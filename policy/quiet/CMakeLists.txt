add_layer(quiet EXPORTS partitions.h quiet_plan.h tuning.h PUBLIC plan)
