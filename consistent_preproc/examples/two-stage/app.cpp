// app.py in C++: app VIDEO MATRIX RANGE [STEP [FOLDER]]
// With a FOLDER, it also writes there what `consistent-preproc verify-stages --results` checks.
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <set>
#include <vector>

#include "classifier_spec.h"
#include "detector_spec.h"
#include "video_source.h"

static const std::set<std::string> VEHICLES = {"bicycle", "car", "motorcycle", "bus", "truck"};

static void check(cp_status status) {
    if (status != CP_OK) throw std::runtime_error(cp_status_message(status));
}

static size_t count_of(const Ort::Value &output) { return output.GetTensorTypeAndShapeInfo().GetElementCount(); }

struct Vehicle {
    cp_box box;
    long label;
};

class Application {
   public:
    std::vector<detector_element> tensor;
    std::vector<classifier_element> crops;

    // The best comes first.
    std::vector<Vehicle> process(const cp_image &frame) {
        std::vector<Vehicle> vehicles = detect(frame);
        if (vehicles.empty())
            crops.clear();
        else
            classify(frame, vehicles);
        return vehicles;
    }

   private:
    std::vector<Vehicle> detect(const cp_image &frame) {
        cp_needs needs;
        check(cp_measure(&detector_spec, frame.size, &needs));
        const cp_workspace workspace = workspace_for(needs);
        tensor.resize(needs.tensor_bytes / sizeof tensor[0]);
        check(cp_preprocess(&detector_spec, &frame, &workspace, tensor.data(), needs.tensor_bytes));
        const auto outputs = run(detector_, tensor, 1, needs.size, {"logits", "pred_boxes"});

        const cp_outputs raw = {outputs[0].GetTensorData<float>(), count_of(outputs[0]),
                                outputs[1].GetTensorData<float>()};
        cp_head head = detector_spec_head;
        head.clips_boxes = 1;
        std::vector<cp_object> found(cp_most_objects(&head, raw.count));
        size_t count;
        check(cp_detect(&detector_spec, &head, frame.size, raw, found.data(), found.size(), &count));

        std::vector<Vehicle> vehicles;
        for (size_t index = 0; index < count; index++) {
            cp_size size;
            const bool has_pixels = cp_crop_size(found[index].box, &size) == CP_OK;
            if (has_pixels && VEHICLES.count(found[index].label)) vehicles.push_back({found[index].box, -1});
        }
        return vehicles;
    }

    void classify(const cp_image &frame, std::vector<Vehicle> &vehicles) {
        const size_t crop_values = CLASSIFIER_CHANNELS * CLASSIFIER_HEIGHT * CLASSIFIER_WIDTH;
        crops.resize(vehicles.size() * crop_values);
        for (size_t index = 0; index < vehicles.size(); index++) {
            cp_size size;
            cp_needs needs;
            check(cp_crop_size(vehicles[index].box, &size));
            check(cp_measure(&classifier_spec, size, &needs));
            const cp_workspace workspace = workspace_for(needs);
            check(cp_preprocess_crop(&classifier_spec, &frame, vehicles[index].box, &workspace,
                                     &crops[index * crop_values], needs.tensor_bytes));
        }
        const auto outputs =
            run(classifier_, crops, vehicles.size(), {CLASSIFIER_HEIGHT, CLASSIFIER_WIDTH}, {"output"});

        const size_t classes = count_of(outputs[0]) / vehicles.size();
        for (size_t index = 0; index < vehicles.size(); index++) {
            const cp_outputs logits = {outputs[0].GetTensorData<float>() + index * classes, classes, nullptr};
            cp_object best;
            size_t count;
            check(cp_classify(&classifier_spec_head, logits, &best, 1, &count));
            vehicles[index].label = best.class_number;
        }
    }

    cp_workspace workspace_for(const cp_needs &needs) {
        memory_.resize(std::max(memory_.size(), needs.workspace_bytes));
        return {memory_.data(), memory_.size(), CP_ISA_BEST};
    }

    static std::vector<Ort::Value> run(Ort::Session &model, std::vector<float> &batch, int64_t count, cp_size size,
                                       const std::vector<const char *> &outputs) {
        const int64_t shape[] = {count, 3, size.height, size.width};
        const auto host = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
        const auto input = Ort::Value::CreateTensor(host, batch.data(), batch.size(), shape, 4);
        const char *name = "input";
        return model.Run(Ort::RunOptions(), &name, &input, 1, outputs.data(), outputs.size());
    }

    Ort::Env environment_;
    Ort::Session detector_{environment_, "detector/model.onnx", Ort::SessionOptions()};
    Ort::Session classifier_{environment_, "classifier/model.onnx", Ort::SessionOptions()};
    std::vector<uint8_t> memory_;
};

static std::ofstream new_file(const std::string &path) {
    std::ofstream file(path, std::ios::binary);
    if (!file) throw std::runtime_error(path + " can't be written");
    file.precision(17); // so that each edge reads back as it was cropped
    return file;
}

static void write_values(const std::string &path, const std::vector<float> &values) {
    new_file(path).write(reinterpret_cast<const char *>(values.data()), values.size() * sizeof(float));
}

static void write_results(const std::string &stem, const Application &application, const std::vector<Vehicle> &found) {
    write_values(stem + ".tensor.raw", application.tensor);
    write_values(stem + ".crops.raw", application.crops);
    std::ofstream table = new_file(stem + ".boxes.csv");
    for (const auto &[box, label] : found)
        table << box.x1 << ',' << box.y1 << ',' << box.x2 << ',' << box.y2 << ',' << label << '\n';
}

int main(int argc, char **argv) try {
    const long step = argc > 4 ? std::atol(argv[4]) : 1;
    if (argc < 4 || argc > 6 || step < 1)
        throw std::runtime_error("usage: app VIDEO bt601|bt709 limited|full [STEP [FOLDER]]");
    const cp_yuv conversion = conversion_named(argv[2], argv[3]);
    const char *results = argc > 5 ? argv[5] : nullptr;
    if (results && !std::filesystem::create_directories(results) && !std::filesystem::is_empty(results))
        throw std::runtime_error(std::string(results) + " has files already; name a new or empty folder");
    Application application;
    VideoSource video(argv[1], conversion);
    cp_image frame;
    for (long index = 0; video.next(&frame); index++) {
        if (index % step) continue;
        const std::vector<Vehicle> vehicles = application.process(frame);
        for (const auto &[box, label] : vehicles)
            std::printf("%ld %.0f %.0f %.0f %.0f %ld\n", index, box.x1, box.y1, box.x2, box.y2, label);
        if (results) write_results(std::string(results) + "/" + std::to_string(index), application, vehicles);
    }
} catch (const std::exception &error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
}
