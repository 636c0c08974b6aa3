// Frames from a GStreamer appsink, as the kit takes them: in place, with the stream's own strides.
#pragma once

#include <gst/app/gstappsink.h>
#include <gst/video/video.h>

#include <memory>
#include <stdexcept>
#include <string>

#include "consistent_preproc.h"

// The caps are not asked, since they don't tell what a stream says from what GStreamer has guessed or misread.
inline cp_yuv conversion_named(const std::string &matrix, const std::string &range) {
    if (matrix == "bt601" && range == "limited") return CP_YUV_BT601_LIMITED;
    if (matrix == "bt601" && range == "full") return CP_YUV_BT601_FULL;
    if (matrix == "bt709" && range == "limited") return CP_YUV_BT709_LIMITED;
    if (matrix == "bt709" && range == "full") return CP_YUV_BT709_FULL;
    throw std::runtime_error("name the video's matrix (bt601 or bt709) and range (limited or full), not '" + matrix +
                             "' and '" + range + "'");
}

class VideoSource {
   public:
    // There is no videoconvert or videoscale in it: their bytes are not those of training.
    // For a camera, put its elements in the place of filesrc and decodebin.
    VideoSource(const char *file, cp_yuv conversion) : conversion_(conversion) {
        gst_init(nullptr, nullptr);
        GError *error = nullptr;
        // A decoder that has a choice takes the first caps. Any other is linked too, and its format refused by name.
        pipeline_ = gst_parse_launch(
            "filesrc name=file ! decodebin ! video/x-raw,format={I420,NV12,NV21,YUY2,UYVY};video/x-raw"
            " ! appsink name=frames sync=false max-buffers=2",
            &error);
        if (error) throw std::runtime_error(error->message);
        GstElement *source = gst_bin_get_by_name(GST_BIN(pipeline_), "file");
        g_object_set(source, "location", file, nullptr);
        gst_object_unref(source);
        sink_ = GST_APP_SINK(gst_bin_get_by_name(GST_BIN(pipeline_), "frames"));
        gst_element_set_state(pipeline_, GST_STATE_PLAYING);
    }

    VideoSource(const VideoSource &) = delete;

    ~VideoSource() {
        release_frame();
        gst_element_set_state(pipeline_, GST_STATE_NULL);
        gst_object_unref(sink_);
        gst_object_unref(pipeline_);
    }

    // False at the end. The image is valid until the next call.
    bool next(cp_image *image) {
        release_frame();
        GstSample *pulled;
        while (!(pulled = gst_app_sink_try_pull_sample(sink_, 100 * GST_MSECOND))) {
            check_messages();
            if (!gst_app_sink_is_eos(sink_)) continue;
            if (!has_given_a_frame_) throw std::runtime_error("the video has no frame");
            return false;
        }
        has_given_a_frame_ = true;
        const std::unique_ptr<GstSample, void (*)(GstSample *)> sample(pulled, gst_sample_unref);
        check_messages();
        GstVideoInfo info;
        is_mapped_ = gst_video_info_from_caps(&info, gst_sample_get_caps(pulled)) &&
                     gst_video_frame_map(&frame_, &info, gst_sample_get_buffer(pulled), GST_MAP_READ);
        if (!is_mapped_) throw std::runtime_error("a frame can't be read from the CPU");

        *image = {format_of(info), {info.height, info.width}, {}, {}, conversion_};
        for (unsigned plane = 0; plane < GST_VIDEO_FRAME_N_PLANES(&frame_); plane++) {
            // The mapped frame's strides, since a decoder may pad rows further than the caps say.
            image->planes[plane] = static_cast<const uint8_t *>(GST_VIDEO_FRAME_PLANE_DATA(&frame_, plane));
            image->strides[plane] = GST_VIDEO_FRAME_PLANE_STRIDE(&frame_, plane);
        }
        return true;
    }

   private:
    static cp_format format_of(const GstVideoInfo &info) {
        switch (GST_VIDEO_INFO_FORMAT(&info)) {
        case GST_VIDEO_FORMAT_I420: return CP_FORMAT_I420;
        case GST_VIDEO_FORMAT_NV12: return CP_FORMAT_NV12;
        case GST_VIDEO_FORMAT_NV21: return CP_FORMAT_NV21;
        case GST_VIDEO_FORMAT_YUY2: return CP_FORMAT_YUYV;
        case GST_VIDEO_FORMAT_UYVY: return CP_FORMAT_UYVY;
        case GST_VIDEO_FORMAT_RGB: return CP_FORMAT_RGB;
        case GST_VIDEO_FORMAT_BGR: return CP_FORMAT_BGR;
        case GST_VIDEO_FORMAT_RGBx: return CP_FORMAT_RGBA;
        case GST_VIDEO_FORMAT_BGRx: return CP_FORMAT_BGRA;
        case GST_VIDEO_FORMAT_GRAY8: return CP_FORMAT_GRAY;
        default:
            throw std::runtime_error(std::string("the video's frames are ") + GST_VIDEO_INFO_NAME(&info) +
                                     "; convert it to 8-bit 4:2:0, as with ffmpeg -pix_fmt yuv420p");
        }
    }

    void check_messages() {
        while (GstMessage *popped = gst_bus_pop(GST_ELEMENT_BUS(pipeline_))) {
            const std::unique_ptr<GstMessage, void (*)(GstMessage *)> message(popped, gst_message_unref);
            const std::string problem = problem_in(popped);
            if (!problem.empty()) throw std::runtime_error(problem);
        }
    }

    static std::string problem_in(GstMessage *message) {
        const GstMessageType type = GST_MESSAGE_TYPE(message);
        if (type == GST_MESSAGE_TAG) return rotation_in(message);
        if (type != GST_MESSAGE_ERROR && type != GST_MESSAGE_WARNING) return "";
        GError *error;
        (type == GST_MESSAGE_ERROR ? gst_message_parse_error : gst_message_parse_warning)(message, &error, nullptr);
        std::string problem =
            type == GST_MESSAGE_ERROR ? std::string("the video can't be read: ") + error->message : "";
        // To GStreamer that is only a warning, but neither a frame nor the end would ever come.
        if (g_error_matches(error, GST_PARSE_ERROR, GST_PARSE_ERROR_DELAYED_LINK))
            problem = "the file has no video stream that can be decoded into the CPU's memory";
        g_error_free(error);
        return problem;
    }

    static std::string rotation_in(GstMessage *message) {
        GstTagList *tags;
        gst_message_parse_tag(message, &tags);
        const gchar *named = "rotate-0";
        gst_tag_list_peek_string_index(tags, GST_TAG_IMAGE_ORIENTATION, 0, &named);
        const std::string orientation = named;
        gst_tag_list_unref(tags);
        if (orientation == "rotate-0") return "";
        return "players turn this video (" + orientation +
               "); store it upright, as ffmpeg does when it encodes it again";
    }

    void release_frame() {
        if (is_mapped_) gst_video_frame_unmap(&frame_);
        is_mapped_ = false;
    }

    cp_yuv conversion_;
    GstElement *pipeline_;
    GstAppSink *sink_;
    GstVideoFrame frame_;
    bool is_mapped_ = false;
    bool has_given_a_frame_ = false;
};
