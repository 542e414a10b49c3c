"""What the originals offer: pjreddie/darknet at f6afaab, AlexeyAB/darknet at ccb392d (July 2020) and 59596d7,
hank-ai/darknet at f684e1d, and OpenCV 4.14. After a `!` come the names that yolocl refuses.
"""

_CTYPES = "CDLL POINTER RTLD_GLOBAL Structure byref c_char_p c_float c_int c_void_p cast pointer"
_IN_EVERY_MODULE = """
    BOX DETECTION IMAGE METADATA do_nms_obj do_nms_sort free_detections free_image free_ptrs get_network_boxes lib
    load_image load_net make_image network_predict predict predict_image reset_rnn set_gpu
"""
_UNTIL_2020 = "c_array classify detect letterbox_image load_meta math random rgbgr_image sample"
_FORKS = """
    DETNUMPAIR copy_image_from_bytes detect_image load_net_custom network_height network_width os
    predict_image_letterbox
"""
_ALEXEYAB = "free_batch_detections init_cpu network_predict_batch"
_SINCE_2020 = """
    bbox2points class_colors decode_detection draw_boxes free_network_ptr load_network non_max_suppression_fast
    print_detections remove_negatives remove_negatives_faster
"""

MODULES = {
    "pjreddie": f"{_IN_EVERY_MODULE} {_CTYPES} {_UNTIL_2020} ! make_network_boxes",
    "pjreddie's samples": "! make_boxes make_probs num_boxes network_detect",
    "AlexeyAB 2020": f"""
        {_IN_EVERY_MODULE} {_CTYPES} {_UNTIL_2020} {_FORKS} {_ALEXEYAB} altNames array_to_image hasGPU metaMain netMain
        performDetect ! make_network_boxes performBatchDetect cwd envKeys winGPUdll winNoGPUdll
    """,
    "AlexeyAB": f"""
        {_IN_EVERY_MODULE} {_FORKS} {_ALEXEYAB} {_SINCE_2020} FloatPtr IntPtr ct cv2 letterbox_image load_meta np random
        rgbgr_image ! make_network_boxes DETECTIONPtr DETNUMPAIRPtr cwd
    """,
    "hank-ai": f"""
        {_IN_EVERY_MODULE} {_CTYPES} {_FORKS} {_SINCE_2020} add_skipped_class clear_skipped_classes del_skipped_class
        hashlib network_dimensions set_output_stream set_verbose show_version_info version_short version_string
        ! make_network_boxes libpath
    """,
}
LIB = """
    copy_image_from_bytes cuda_set_device darknet_add_skipped_class darknet_clear_skipped_classes
    darknet_del_skipped_class darknet_network_dimensions darknet_set_output_stream darknet_set_verbose
    darknet_show_version_info darknet_version_short darknet_version_string do_nms_obj do_nms_sort free_batch_detections
    free_detections free_image free_network_ptr free_ptrs get_metadata get_network_boxes init_cpu letterbox_image
    load_image_color load_image_v2 load_network load_network_custom make_image network_height network_predict
    network_predict_batch network_predict_image network_predict_image_letterbox network_predict_ptr network_width
    reset_rnn rgbgr_image ! make_network_boxes
"""
DETECTION = """
    bbox classes best_class_idx prob objectness ! mask sort_class sort_score uc points embeddings embedding_size sim
    track_id
"""

_MODEL = """
    enableWinograd predict setInputCrop setInputMean setInputParams setInputScale setInputSize setInputSwapRB
    setOutputNames setPreferableBackend setPreferableTarget
"""
OPENCV = {
    "Net": """
        empty enableFusion enableWinograd forward forwardAndRetrieve getFLOPS getLayer getLayerId getLayerNames
        getLayerTypes getLayersCount getLayersShapes getMemoryConsumption getParam getPerfProfile
        getUnconnectedOutLayers getUnconnectedOutLayersNames setHalideScheduler setInput setInputShape setInputsNames
        setPreferableBackend setPreferableTarget
        ! addLayer addLayerToPrev connect dump dumpToFile dumpToPbtxt forwardAsync getInputDetails getOutputDetails
        quantize readFromModelOptimizer registerOutput setParam
    """,
    "Layer": """
        blobs empty name outputNameToIndex type ! clear finalize getDefaultName preferableTarget read run save write
    """,
    "Model": _MODEL,
    "DetectionModel": f"{_MODEL} detect getNmsAcrossClasses setNmsAcrossClasses",
    "ClassificationModel": f"{_MODEL} classify getEnableSoftmaxPostProcessing setEnableSoftmaxPostProcessing",
    "SegmentationModel": f"{_MODEL} segment",
    "KeypointsModel": f"{_MODEL} estimate",
}

# Those of the commands `detect`, `detector`, `classifier`, `yolo` and `coco`, with a value after each `=`.
FLAGS = {
    "pjreddie": """
        -avg=3 -c=0 -clear -fps=0 -fullscreen -gpus=0 -h=0 -hier=.5 -i=0 -nogpu -out=o -prefix=p -s=0 -t=1
        -thresh=.5 -w=0
    """,
    "AlexeyAB": """
        -avgframes=3 -benchmark -c=0 -chart=c -check_mistakes -clear -cuda_debug_sync -dont_show -dontdraw_bbox
        -dontuse_opencv -ext_output -gpus=0 -height=8 -hier=.5 -i=0 -iou_thresh=.5 -json_file_output=j -json_port=-1
        -letter_box -mAP_epochs=4 -map -mjpeg_port=-1 -num_of_clusters=5 -out=o -out_filename=v.avi -points=0 -prefix=p
        -s=0 -save_labels -show -show_imgs -t=1 -thresh=.5 -time_limit_sec=1 -topk -width=8
        ! -benchmark_layers -http_post_host=h
    """,
    "hank-ai": """
        -avgframes=3 -benchmark -boxes -c=0 -camera=0 -chart=c -clear -color -colour -dontfuse -dontshow -extoutput
        -fp16 -fp32 -fuse -gpus=0 -heatmap -heatmaps -height=8 -hier=.5 -iouthresh=.5 -letterbox -map -nms=.4
        -nmsthresh=.4 -noboxes -nocolor -nocolour -nofuse -noshow -numofclusters=6 -out=o -outfilename=v.avi -points=0
        -prefix=p -random -s=0 -savelabels -saveweights=9 -show -show_details -showimgs -skipclasses=1 -thresh=.5
        -threshold=.5 -timelimitsec=1 -trace -verbose -width=8 -log=log.txt
        ! -benchmarklayers -httpposthost=h
    """,
}


def split(names):
    """Those that work, and those that are refused."""
    working, _, refused = names.partition("!")
    return working.split(), refused.split()
