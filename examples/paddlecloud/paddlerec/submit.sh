package() {
    cp "$engine_workspace/train.sh" "$engine_temp_path"
    g_submitfiles="train.sh"
    g_run_cmd="sh train.sh"
}

before_submit_hook() {
    sh -n "$engine_temp_path/train.sh"
}

after_submit_hook() {
    echo "$engine_submit_jobname is $JOB_NATIVE_ID"
}
