add_layer(quiet EXPORTS quiet_plan.h tuning.h PUBLIC plan)
