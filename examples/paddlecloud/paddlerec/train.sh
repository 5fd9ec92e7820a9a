echo "Trainer $PADDLE_TRAINER_ID of $PADDLE_TRAINERS_NUM would train for $EPOCHS epochs."
